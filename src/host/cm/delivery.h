/* Carries the state machine's messages between ids, and tells their programs what happens. */
#pragma once

#include "host/cm/remote.h"

/* Does what the output of a call on the id's end asks for, and all that follows from it. */
void cm_deliver(struct cm_id *id, const struct cm_output *output, uint64_t now_ns);

/* Serves those deadlines of the channel's ids that have come. */
void cm_deliver_overdue(struct cm_channel *channel, uint64_t now_ns);

/* Does the same for ids that have departed, and frees old ones. Returns when to call again. */
uint64_t cm_deliver_lingering(struct cm_manager *manager, uint64_t now_ns);

/* Each takes a message from another host. */
void cm_deliver_remote(struct cm_id *id, const struct cm_message *message, uint64_t now_ns);
void cm_deliver_remote_request(struct cm_id *listener, const struct cm_arrival *arrival,
                               uint64_t now_ns);

/* Tells the peer, and frees all that the id holds. The caller must not use it again. */
void cm_destroy_id(struct cm_id *id, uint64_t now_ns);

/* Frees the group, and its event if that still waits. */
void cm_destroy_group(struct cm_group *group);
