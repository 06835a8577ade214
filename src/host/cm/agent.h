/*
 * The thread that receives CM messages from other hosts, and runs the timers of lingering ids. The
 * engine checks each datagram for QP 1, and passes it to this thread over the link's
 * `management_fds`. The thread holds the manager's lock while it handles a message or a timer.
 */
#pragma once

#include "host/cm/id.h"

struct cm_agent;

/*
 * Returns 0 or a negative errno. If the NIC has no link, no thread is needed and `*agent` is NULL.
 */
int cm_agent_start(struct cm_agent **agent, struct cm_manager *manager, const struct nic *nic);

/* Every channel must have ended. Takes NULL. */
void cm_agent_stop(struct cm_agent *agent);
