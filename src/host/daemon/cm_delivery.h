/* Carries the state machine's messages between ids, and tells their programs what happens. */
#pragma once

#include "host/daemon/cm_id.h"

/* Does what the output of a call on the id's end asks for, and all that follows from it. */
void cm_deliver(struct cm_id *id, const struct cm_output *output, uint64_t now_ns);

/* Serves those deadlines of the channel's ids that have come. */
void cm_deliver_overdue(struct cm_channel *channel, uint64_t now_ns);

/* Tells the peer, and frees the id with all that it holds. */
void cm_destroy_id(struct cm_id *id, uint64_t now_ns);

/* Frees the group, and its event if that still waits. */
void cm_destroy_group(struct cm_group *group);
