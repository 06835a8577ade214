/*
 * What the library does around each call that the preload's hooks pass to it: it marks the
 * registered pages that the call takes, and makes moved pages behave as the private pages that they
 * replace.
 */
#pragma once

#include <stdbool.h>

#include "abi/map_calls.h"
#include "tenant/memory/ranges.h"

/* Finds the preload and the allocator. That takes the loader's lock, so do not hold process_lock().
 */
void intercept_prepare(void);

/* Call once, as the library loads. `handlers` has every function but `intercept`. */
void intercept_set_handlers(const struct map_observer *handlers, move_back_function *move_back);

/* Has the preload pass its calls here for the rest of the process's life. Does nothing if the
 * preload is not loaded. Hold process_lock() for this function and the next two. */
void intercept_start(void);
bool intercept_is_started(void);

/* The calling thread has registered some of its stack, which glibc reuses once the thread ends. */
void intercept_thread_exit(void);
