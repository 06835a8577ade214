/*
 * Detects whether the process's pages may be pinned. A device or an I/O that has pinned a page
 * keeps using that page, and would be cut off if a move replaced it. The module has no state.
 */
#pragma once

#include <stdbool.h>

/*
 * Linux does not tell which pages are pinned, and counts only some pins. So this is true whenever
 * the process has a means to pin pages: io_uring, direct I/O, or an RDMA device or accelerator.
 */
bool pins_are_possible(void);
