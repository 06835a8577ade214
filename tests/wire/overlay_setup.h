/* Virtual networks on simulated hosts. */
#pragma once

#include "network.h"

#define VXLAN_PORT 4789

/*
 * Puts an intent in force. `secret` is used only if the intent has the host's first tunnel to a
 * daemon.
 */
void overlay_setup_install(struct host *host, const char *intent_text, const char *secret);

/* Removes the host's intent. Call this before network_close(). */
void overlay_setup_remove(struct host *host);
