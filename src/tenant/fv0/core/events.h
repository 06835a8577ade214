/* Completion channels and asynchronous events. */
#pragma once

#include "tenant/fv0/core/context.h"

struct soft_channel {
    struct ibv_comp_channel verbs;
    struct event_socket events;
    uint32_t handle;
};

static inline struct soft_channel *soft_channel_of(struct ibv_comp_channel *verbs)
{
    return container_of(verbs, struct soft_channel, verbs);
}

/* Raises an event in the daemon's place. A full socket drops it. */
void events_send(const struct event_socket *socket, uint32_t type, uint32_t handle);

/*
 * For a CQ, QP or SRQ that the daemon has destroyed: takes it out of `table`, and its unread events
 * out of the sockets. `channel` may be NULL.
 */
void events_remove_object(struct soft_context *context, struct table *table, uint32_t handle,
                          struct ibv_comp_channel *channel);

/* Destroying an object waits until the program has acknowledged every event that it got. */
void events_await_acks(pthread_mutex_t *mutex, pthread_cond_t *changed,
                       const uint32_t *acknowledged, uint32_t delivered);
