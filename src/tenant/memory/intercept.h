/*
 * Handles the calls that the preload's hooks pass to the library. It marks the registered pages
 * that a call unmaps, replaces or discards as lost, and makes moved pages behave like the private
 * pages that they replaced.
 *
 * Interception runs on whichever thread made the call, possibly inside an allocator or a signal
 * handler. It holds the map lock shared around the call, so that no move overlaps it.
 */
#pragma once

#include <stdbool.h>

#include "abi/map_calls.h"
#include "tenant/memory/ranges.h"

/*
 * Finds the preload and the allocator. Do not hold process_lock(): this takes the dynamic loader's
 * lock.
 */
void intercept_prepare(void);

/* Call once, as the library loads. `handlers` has every function but `intercept`. */
void intercept_set_handlers(const struct map_observer *handlers, move_back_function *move_back);

/*
 * Has the preload pass its calls here for the rest of the process's life. Does nothing if the
 * preload is not loaded. Hold process_lock() for this function and the next two.
 */
void intercept_start(void);
bool intercept_is_started(void);

/*
 * Call when a thread has registered part of its own stack. glibc reuses the stack after the thread
 * exits, so those pages are then marked as lost.
 */
void intercept_thread_exit(void);
