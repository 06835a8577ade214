/*
 * The map thread maps the regions that the engine reports as busy, and adds the large bounce buffer
 * when the engine asks for it. Both need process_lock(), and a move can take seconds. Either would
 * stall the staged path if the context thread did it.
 *
 * The context thread starts a map thread when reports are waiting, and the map thread exits when
 * none is left. It handles each report under process_lock().
 */
#pragma once

#include "tenant/fv0/core/context.h"

/* Whether reports are waiting and no map thread is running. */
bool map_thread_is_needed(const struct soft_context *context);

/* Only the context thread calls this, between threads_begin_work() and threads_end_work(). */
void map_thread_start(struct soft_context *context);

/* Joins the thread. Call once the context thread has stopped, and without process_lock(). */
void map_thread_stop(struct soft_context *context);
