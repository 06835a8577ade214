/* The daemon's main thread: it accepts clients, and gives each a thread. */
#pragma once

#include <signal.h>

#include "host/daemon/registry.h"

/*
 * Serves until one of `stop_signals` comes, which the caller has blocked, or until there has been
 * no client for `idle_exit_ns`, if that is not zero. Every session has ended when it returns 0.
 */
int server_run(struct registry *registry, int listener, const sigset_t *stop_signals,
               uint64_t idle_exit_ns);
