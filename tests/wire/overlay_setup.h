/* Virtual networks on simulated hosts. */
#pragma once

#include "network.h"

#define VXLAN_PORT 4789

/* Puts an intent in force. If it has the host's first tunnel to a daemon, `secret` is adopted. */
void overlay_setup_install(struct host *host, const char *intent_text, const char *secret);

/* Leaves the host with no intent, as network_close() needs it. */
void overlay_setup_remove(struct host *host);
