/*
 * The main thread's loop. It accepts clients, starts a thread for each session, joins the threads
 * that have ended, and handles signals. Only the main thread uses the list of connections.
 */
#pragma once

#include <signal.h>

#include "host/daemon/parts.h"

/*
 * The caller has blocked the signals in `caught`. SIGHUP reloads the configuration file, and any
 * other signal stops the server. So does a time of `idle_exit_ns` without clients, unless that is
 * zero. Every session has ended on return. Returns 0 or a negative errno.
 */
int server_run(struct daemon *daemon, int listener, const sigset_t *caught, uint64_t idle_exit_ns);
