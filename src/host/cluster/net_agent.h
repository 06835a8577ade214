/*
 * The thread that runs the gateway, keeps other hosts told of this host's multicast groups, and
 * logs the faults of tunnels.
 */
#pragma once

#include "host/nic/verbs/directory.h"

struct net_agent;

/* Returns 0, or a negative errno with the cause. An engine with no link gets NULL. */
int net_agent_start(struct net_agent **agent, struct nic *nic, struct reason *reason);

/* Each takes NULL. Call the first when the table has changed. */
void net_agent_wake(struct net_agent *agent);
void net_agent_stop(struct net_agent *agent);
