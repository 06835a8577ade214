/* Starts the daemon's parts in order, serves the control socket, and stops them again. */
#pragma once

#include "config/settings.h"

/* Prints a line when it is ready, and the cause if it fails. Returns an exit status. */
int daemon_run(struct settings *settings);
