/*
 * What the library does around each call that the preload's hooks pass to it: it marks the registered
 * pages that the call takes, and makes moved pages behave as the private pages that they replace.
 */
#pragma once

#include <stdbool.h>

#include "abi/map_calls.h"
#include "tenant/memory/ranges.h"

/*
 * Lasts for the life of the process. `forks` gives the handlers for a fork. Returns false if the
 * preload is not loaded.
 */
bool intercept_start(const struct map_observer *forks, move_back_function *move_back);

/* The calling thread has registered some of its stack, which glibc reuses once the thread ends. */
void intercept_thread_exit(void);
