/*
 * Serves a connection that has become an rdma_cm event channel. The session's thread runs this
 * loop, which executes the channel's commands and runs the timers of the channel's ids. id.h has
 * the overview.
 */
#pragma once

#include "host/cm/id.h"

/*
 * Serves the channel until the client disconnects or breaks the protocol. Then destroys the
 * channel's ids, and drops the reference to `netns`. `objects` is the account's count of rdma_cm
 * objects, and `ports` is the tenant's state on each software port.
 */
void cm_channel_serve(struct cm_manager *manager, int socket, struct owner owner, uint32_t *objects,
                      const struct device_description *device, const struct vport *vport,
                      struct cm_netns *netns, const struct port_tenant *ports);
