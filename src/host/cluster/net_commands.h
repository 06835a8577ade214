/*
 * Executes `fairverbs net` and `fairverbs status --cluster`, on the session's thread. An edit holds
 * `networks.edit_lock` from reading the current intent until the new intent is committed.
 */
#pragma once

#include "host/cluster/cluster.h"
#include "host/nic/control/command.h"

/*
 * Answers REQUEST_NETWORK. `cluster` is NULL without etcd. Returns 0, or a negative errno with the
 * cause in the reply.
 */
int net_command_execute(struct networks *networks, struct cluster *cluster,
                        const struct caller *caller, const struct command *command);
