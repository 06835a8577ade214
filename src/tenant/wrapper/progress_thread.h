/*
 * The progress thread of a gated context. A window drains faster than a thread wakes, so the
 * program's own posts and polls normally drive each gate. The progress thread drives a gate when
 * the program stops calling while requests are held. It also collects completions for a program
 * that waits for an event, moves CQs between gates, and rejoins a restarted daemon.
 *
 * It takes a gate's `lock` to drive that gate, and the context's `control` to move and to rejoin.
 */
#pragma once

#include "tenant/wrapper/context.h"

/* Returns 0 or a negative errno. */
int progress_thread_start(struct gated_context *context);
void progress_thread_stop(struct progress_thread *progress);
/* Closes the eventfd and forgets the thread without joining it, as the child of a fork must. */
void progress_thread_close(struct progress_thread *progress);
