/* The daemon's main thread: it accepts clients, and gives each a thread. */
#pragma once

#include <signal.h>

#include "host/daemon/parts.h"

/*
 * Serves until a signal other than SIGHUP comes, of those that the caller has blocked in `caught`,
 * or until there has been no client for `idle_exit_ns`, if that is not zero. Every session has
 * ended when it returns 0.
 */
int server_run(struct daemon *daemon, int listener, const sigset_t *caught, uint64_t idle_exit_ns);
