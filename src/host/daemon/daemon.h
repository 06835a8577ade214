/*
 * Starts the daemon's parts in order, serves the control socket, and stops the parts in reverse
 * order. This runs on the main thread. parts.h lists the parts and the order of their locks.
 */
#pragma once

#include "config/settings.h"

/*
 * Prints a line once the daemon is ready, and logs the cause of a failure. Returns an exit status.
 */
int daemon_run(struct settings *settings);
