/* A device's identity, and which addresses lead to this host. */
#pragma once

#include "host/nic/engine.h"

/* Gives a named device its GUID and GIDs. */
void address_assign(struct device_description *device);

/* Whether a path leads to one of this engine's devices. It may block: not for the engine's thread.
 */
bool address_is_local(const struct engine *engine, const struct ibv_ah_attr *path);
