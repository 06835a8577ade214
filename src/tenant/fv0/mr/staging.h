/*
 * The staged copies themselves. The kernel makes them, so that memory which the program has
 * protected or truncated fails the request and not the program.
 */
#pragma once

#include <stdint.h>

struct soft_context;

/*
 * Makes the copy with this ticket, and any of the `most` from there on that can share its system
 * call. Marks those that fail, and returns how many it has dealt with. Hold the copier's lock, and
 * call ranges_begin_copies() first.
 */
uint32_t execute_requests(struct soft_context *context, uint32_t seq, uint32_t max_count);
