/* A process that the kernel waits for as it swaps must never wait for the kernel to swap. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/log.h"

/*
 * Before any thread starts: locks this process's memory, marks it an I/O flusher, and exempts it
 * from the OOM killer. `is_sparse` is for one that reserves far more address space than it uses,
 * whose pages are then locked as it touches them. Returns 0, or a negative errno with the cause.
 */
int swap_path_enter(bool is_sparse, struct reason *reason);

/* Whether that process is marked so. */
bool swap_path_has(pid_t pid);
