/*
 * A session serves one client's connection to the control socket. Each session has a thread of its
 * own, because a client can make the kernel block on a descriptor that it passes, and that must
 * delay no other client. Only that thread uses the session's state. session.c describes a session's
 * life.
 */
#pragma once

#include <semaphore.h>

#include "host/daemon/parts.h"

/*
 * Answers requests until the client disconnects or breaks the protocol, then frees all that the
 * client held. Posts `pending_accepts` once the connection is charged to an account or is to be
 * rejected. `stopping_fd` becomes readable when the daemon stops.
 */
void session_serve(struct daemon *daemon, int socket, sem_t *pending_accepts, int stopping_fd);

/* Tells a client why it is rejected, without waiting for the client. */
void session_reject(int socket, int error, const struct reason *reason);
