/* What `fairverbs net` and `fairverbs status --cluster` ask of the daemon. */
#pragma once

#include "host/cluster/cluster.h"
#include "host/nic/control/command.h"

/* Answers REQUEST_NETWORK. Returns 0, or a negative errno with the cause in the reply. */
int net_command_execute(struct networks *networks, struct cluster *cluster,
                        const struct caller *caller, const struct command *command);
