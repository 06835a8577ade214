/*
 * Prepares a process to serve a swap device. The kernel waits for such a process while it swaps, so
 * the process would deadlock if it ever had to wait for swapping itself.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/log.h"

/*
 * Call before any thread starts. Locks the process's memory, marks the process as an I/O flusher,
 * and exempts it from the OOM killer. Code is read in at once. Other memory is locked only as it is
 * touched, because tables reserve far more than they use. Returns 0, or a negative errno with the
 * cause.
 */
int swap_path_enter(struct reason *reason);

/* Whether the process is marked as an I/O flusher. */
bool swap_path_has(pid_t pid);
