/* A process that the kernel waits for as it swaps must never wait for the kernel to swap. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/log.h"

/*
 * Before any thread starts: locks this process's memory, marks it an I/O flusher, and exempts it
 * from the OOM killer. Its code is read in now, and the rest is locked as it is touched, since
 * tables reserve far more than they use. Returns 0, or a negative errno with the cause.
 */
int swap_path_enter(struct reason *reason);

/* Whether that process is marked so. */
bool swap_path_has(pid_t pid);
