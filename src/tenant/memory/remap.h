/*
 * mremap() works on one mapping at a time. Watching and moving pages can split what the program
 * created as one mapping, so a call that fails for that reason is repeated for each piece. The
 * module has no state, and runs on the thread that made the call.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether all of the range is, as the program sees it, anonymous memory with one protection. */
bool remap_range_is_anonymous(uint64_t start, uint64_t end, bool *has_moved_pages);

/* Takes the arguments of mremap(), and returns as it does. Hold the map lock, shared. */
long remap_in_pieces(const unsigned long *arguments);
