/* The TCP connections on which a load's two ends meet. Errors are negative errnos with a cause. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "base/log.h"

/* `host` may be NULL for every address. Returns the socket. */
int oob_listen(const char *host, uint16_t port, struct reason *reason);

/* Keeps trying for a few seconds, since the server may be starting too. Returns the socket. */
int oob_connect(const char *host, uint16_t port, struct reason *reason);

/* Returns the socket, or a negative errno. */
int oob_accept(int listener);

/* This end's address, as a GID. */
union ibv_gid oob_local_gid(int socket);

/* Each returns whether all of it went or came, within a minute or two. */
bool oob_send(int socket, const void *message, size_t size);
bool oob_receive(int socket, void *message, size_t size);
