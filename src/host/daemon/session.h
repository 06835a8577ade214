/*
 * One client's connection. Each has a thread of its own, because a client can make the kernel wait
 * over a descriptor that it passes, and that must hold up nobody else.
 */
#pragma once

#include <semaphore.h>

#include "host/daemon/parts.h"

/*
 * Answers requests until the client leaves or breaks the protocol, then frees all that it held. It
 * posts `pending_accepts` once the connection counts against an account, or has been turned away.
 * `stopping_fd` becomes readable when the daemon stops.
 */
void session_serve(struct daemon *daemon, int socket, sem_t *pending_accepts, int stopping_fd);

/* Tells a client why it is not served, and does not wait for the client. */
void session_reject(int socket, int error, const struct reason *reason);
