/* Finds out who has connected, from what the kernel says of the socket's peer, and their account.
 */
#pragma once

#include "host/daemon/registry.h"

/* Holds the account. Returns 0, or a negative errno with the cause. */
int caller_identify(struct caller *caller, struct registry *registry, int socket,
                    struct reason *reason);
