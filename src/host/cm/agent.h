/* The thread that takes in other hosts' messages, and keeps the time for ids that have departed. */
#pragma once

#include "host/cm/id.h"

struct cm_agent;

/* Returns 0 or a negative errno. An engine with no link needs none, and `*agent` is then NULL. */
int cm_agent_start(struct cm_agent **agent, struct cm_manager *manager, const struct nic *nic);

/* Every channel must have ended. Takes NULL. */
void cm_agent_stop(struct cm_agent *agent);
