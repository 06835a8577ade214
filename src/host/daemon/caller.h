/* Finds out who has connected, from what the kernel says of the socket's peer, and their account.
 */
#pragma once

#include "host/daemon/registry.h"

/* Holds the account. Returns 0, or a negative errno with the cause. */
int caller_identify(struct caller *caller, struct registry *registry, int socket,
                    struct reason *reason);

/* Makes an operator a mere member of an account, which it then holds. Its old one is not released.
 */
int caller_assume(struct caller *caller, struct registry *registry, const char *name,
                  struct reason *reason);
