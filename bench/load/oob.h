/*
 * The out-of-band TCP connections on which a load's two ends exchange their plan and their QP
 * addresses. Every call blocks. Errors are negative errnos.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "base/log.h"

/* Returns a listening socket. `host` may be NULL for every address. */
int oob_listen(const char *host, uint16_t port, struct reason *reason);

/*
 * Returns a connected socket. It retries for a few seconds, since the server may still be starting.
 */
int oob_connect(const char *host, uint16_t port, struct reason *reason);

/* Returns the next connection, or -ETIMEDOUT after two minutes. */
int oob_accept(int listener);

/* The socket's local IP address, as a GID. */
union ibv_gid oob_local_gid(int socket);

/* Each returns whether the whole message was transferred. It gives up after two idle minutes. */
bool oob_send(int socket, const void *message, size_t size);
bool oob_receive(int socket, void *message, size_t size);
