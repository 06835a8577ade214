/*
 * The progress thread of a gated context. A window drains faster than a thread wakes, so the
 * program's own posts and polls normally drive the gate. The progress thread drives the gate when
 * the program stops calling while requests are held. It also delivers completions to a program that
 * waits for an event, and rejoins a restarted daemon.
 */
#pragma once

#include "tenant/wrapper/context.h"

/* Returns 0 or a negative errno. */
int progress_thread_start(struct gated_context *context);
void progress_thread_stop(struct progress_thread *progress);
void progress_thread_close(struct progress_thread *progress);
