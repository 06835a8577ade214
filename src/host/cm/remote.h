/* Ids whose peer is on another host: finding the one that a message is for, and sending. */
#pragma once

#include "host/cm/id.h"

/* A message from another host. `message.parameters.gid` is where it came from. */
struct cm_arrival {
    struct link *link;
    struct vport vport; /* The network and the address that it has come to. */
    struct cm_message message;
};

/* From now on the id's messages go by that link. It must have sent none yet. */
void cm_remote_attach(struct cm_id *id, const struct link *link);

/* Only an id whose peer has the sender's address is found. NULL if there is none. */
struct cm_id *cm_remote_find(struct cm_manager *manager, const struct cm_arrival *arrival);

/* Each does nothing for CM_NO_MESSAGE. A message that cannot be sent is as good as lost. */
void cm_remote_send(const struct cm_id *id, const struct cm_message *message);
void cm_remote_reply(const struct cm_arrival *arrival, const struct cm_message *answer);
