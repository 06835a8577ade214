/*
 * The control verbs that only UD needs: resolving an address handle, and multicast membership. Each
 * verb returns 0 or a negative errno, and runs on the session thread of the context's client.
 */
#pragma once

#include "host/nic/control/command.h"
#include "host/nic/verbs/directory.h"

/*
 * Checks an address vector, and replies whether it is local. The library keeps the address handle
 * itself.
 */
int ud_verbs_find_path(const struct command *command);

int ud_verbs_attach_group(const struct command *command);
int ud_verbs_detach_group(const struct command *command);

/*
 * Tells the other hosts of each virtual network which groups have members here. Any thread but the
 * engine's may call this.
 */
void ud_verbs_announce_groups(struct nic *nic);
