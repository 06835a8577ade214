/*
 * The thread for the background work of virtual networks. It runs the gateway, changes to a
 * standby gateway when that is needed, periodically
 * announces this host's multicast groups to other hosts, and logs authentication failures on
 * tunnels. Other threads only wake it and stop it, through an eventfd and an atomic flag.
 */
#pragma once

#include "host/cluster/datapath.h"
#include "host/nic/verbs/directory.h"

struct net_agent;

/*
 * Returns 0, or a negative errno with the cause. If the NIC has no link, no thread is needed and
 * `*agent` is NULL.
 */
int net_agent_start(struct net_agent **agent, struct nic *nic, struct datapath *datapath,
                    struct reason *reason);

/* Both functions take NULL. Wake the agent whenever the table has changed. */
void net_agent_wake(struct net_agent *agent);
void net_agent_stop(struct net_agent *agent);
