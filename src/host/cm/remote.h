/*
 * Ids whose peer is on another host: finds the id that an incoming CM message is for, and sends CM
 * messages as MADs to the peer's QP 1. The caller holds the manager's lock.
 */
#pragma once

#include "host/cm/id.h"

/* A message from another host. `message.parameters.gid` is the packet's source address. */
struct cm_arrival {
    struct link *link;
    struct vport vport; /* The network and the address at which the message arrived. */
    struct cm_message message;
};

/* Makes the id send its messages over `link`. The id must not have sent a message yet. */
void cm_remote_attach(struct cm_id *id, const struct link *link);

/* Returns the id that the message is for, or NULL. The sender must be that id's peer. */
struct cm_id *cm_remote_find(struct cm_manager *manager, const struct cm_arrival *arrival);

/* Both functions ignore CM_NO_MESSAGE. A failure to send is treated as a loss. */
void cm_remote_send(const struct cm_id *id, const struct cm_message *message);
void cm_remote_reply(const struct cm_arrival *arrival, const struct cm_message *answer);
