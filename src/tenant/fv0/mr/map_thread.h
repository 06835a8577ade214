/*
 * The thread that shares the regions which the engine reports as busy. A move can take seconds, so
 * the copier does not make it. The thread runs only while there are reports to answer.
 */
#pragma once

#include "tenant/fv0/core/context.h"

/* Whether reports are waiting, and no thread is at them. */
bool map_thread_is_needed(const struct soft_context *context);

/* Only the copier's thread calls this, while it is at work. */
void map_thread_start(struct soft_context *context);

/* Call after the copier has stopped, and without process_lock(). */
void map_thread_stop(struct soft_context *context);
