/* Whoever has pinned a page keeps using that page, and so is cut off if we put another in its
 * place. */
#pragma once

#include <stdbool.h>

/*
 * Linux does not tell which pages are pinned, and counts only some pins. So this is true whenever
 * the process has a means to pin pages: io_uring, direct I/O, or an RDMA device or accelerator.
 */
bool pins_are_possible(void);
