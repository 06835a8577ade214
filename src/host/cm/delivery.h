/*
 * Carries CM messages between ids, and queues the resulting events for their programs. A message
 * between two ids of this daemon is a direct call into the peer's state machine. A message for
 * another host goes through remote.h.
 *
 * The caller is a channel's thread or the agent, and holds the manager's lock.
 */
#pragma once

#include "host/cm/remote.h"

/*
 * Queues the event and sends the message that a call on the id's state machine has produced. For a
 * local peer, also handles the peer's reply.
 */
void cm_deliver(struct cm_id *id, const struct cm_output *output, uint64_t now_ns);

/* Runs the expired timers of the channel's ids. */
void cm_deliver_overdue(struct cm_channel *channel, uint64_t now_ns);

/*
 * Runs the timers of lingering ids, and frees those whose time is up. Returns when to call again.
 */
uint64_t cm_deliver_lingering(struct cm_manager *manager, uint64_t now_ns);

/*
 * These deliver a message from another host: to the id it names, or as a new request to a listener.
 */
void cm_deliver_remote(struct cm_id *id, const struct cm_message *message, uint64_t now_ns);
void cm_deliver_remote_request(struct cm_id *listener, const struct cm_arrival *arrival,
                               uint64_t now_ns);

/* Rejects or disconnects the peer, and releases the id. The caller must not use the id again. */
void cm_destroy_id(struct cm_id *id, uint64_t now_ns);

/* Frees the group, and its join event if that is still queued. */
void cm_destroy_group(struct cm_group *group);
