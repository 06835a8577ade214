/* Runs a command as a child while behaving, to the caller's shell, like the command itself. */
#pragma once

#include "base/log.h"

/*
 * Forks. In the child it returns 0, with the signal mask and dispositions unchanged.
 *
 * The parent forwards signals to the child. When the child exits, the parent stores the exit status
 * and returns 1. If a signal kills the child, the parent dies of the same signal. Returns a
 * negative errno if fork() fails.
 */
int supervise_fork(int *exit_status, struct reason *reason);
