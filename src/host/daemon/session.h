/*
 * One client's connection. Each has a thread of its own, because a client can make the kernel wait
 * over a descriptor that it passes, and that must hold up nobody else.
 */
#pragma once

#include "host/daemon/registry.h"

/* Answers requests until the client leaves or breaks the protocol, then frees all that it held. */
void session_serve(struct registry *registry, int socket);
