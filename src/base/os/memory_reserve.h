/*
 * Memory that a process holds back for the processes on the swap path.
 *
 * An I/O flusher cannot reclaim memory by swapping. Once the host is at its minimum watermark,
 * every allocation of such a process waits until something else frees memory. If that process is
 * the one that serves swap, nothing does. Even a write to a socket allocates.
 *
 * So one thread allocates a little memory all the time, as a probe. While the probe is blocked, a
 * second thread frees the reserve, a slice at a time. Freeing stops as soon as the probe succeeds,
 * because more would only go to the programs that exhausted the memory. The first thread refills
 * the reserve later.
 *
 * A process has at most one reserve, which lasts until the process ends. A child does not
 * inherit the reserve.
 */
#pragma once

#include <stddef.h>

/* The caller has called swap_path_enter(). Returns 0 or a negative errno. */
int memory_reserve_start(size_t bytes);

/* Frees at least this much of the reserve now, or all that is left. */
void memory_reserve_release(size_t bytes);
