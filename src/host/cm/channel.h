/* A connection that has become an rdma_cm channel. Its thread keeps the time for its ids. */
#pragma once

#include "host/cm/id.h"

/* Answers until the client leaves or breaks the protocol, then destroys its ids and releases
 * `netns`. */
void cm_channel_serve(struct cm_manager *manager, int socket, struct owner owner, uint32_t *objects,
                      const struct device_description *device, const struct vport *vport,
                      struct cm_netns *netns);
