/* Staying as a command's parent, for a run that has something to do once the command has ended. */
#pragma once

#include "base/log.h"

/*
 * Forks. The child gets 0 and goes on with its signals as they were. The parent passes signals on
 * to it, and gets 1 and the exit status when it has exited; if a signal ends it, the same signal
 * ends the parent. Returns a negative errno if there is no child.
 */
int supervise_fork(int *exit_status, struct reason *reason);
