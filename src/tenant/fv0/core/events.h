/*
 * Completion channels, and the sockets on which the engine sends completion events and asynchronous
 * events. A message names its object by handle, and fv0/provider/get_event.c turns it into a verbs
 * event.
 *
 * Any thread may call these functions. Channels are created and destroyed under process_lock(). The
 * context's `events_lock` orders the removal of an object against the delivery of its events.
 */
#pragma once

#include "tenant/fv0/core/context.h"

/*
 * As in the kernel, a channel costs the program one descriptor, the socket's reading end. The
 * socket therefore hangs up when the daemon dies, as a kernel's channel does when its device goes.
 */
struct soft_channel {
    struct ibv_comp_channel verbs;
    uint32_t handle;
};

static inline struct soft_channel *soft_channel_of(struct ibv_comp_channel *verbs)
{
    return container_of(verbs, struct soft_channel, verbs);
}

struct ibv_comp_channel *soft_create_comp_channel(struct ibv_context *verbs);
int soft_destroy_comp_channel(struct ibv_comp_channel *verbs);

/*
 * Reads one event. It blocks unless the program has made the descriptor non-blocking, and a signal
 * interrupts it. Returns 0 or a negative errno, which is -EPIPE if the daemon has gone.
 */
int events_receive(const struct soft_context *context, int fd, struct event_message *message);

bool events_is_port_event(uint32_t type);

/*
 * The table that holds the object of an asynchronous event. NULL for an event of the device or its
 * port.
 */
struct table *events_object_table(struct soft_context *context, uint32_t type);

/* Raises an event as the engine would. If the socket is full, the event is dropped. */
void events_send(int write_fd, uint32_t type, uint32_t handle);

/*
 * For a CQ, QP or SRQ that the daemon has destroyed: removes it from `table`, and drops its unread
 * events. `channel` may be NULL. Hold process_lock().
 */
void events_remove_object(struct soft_context *context, struct table *table, uint32_t handle,
                          struct ibv_comp_channel *channel);

/* Waits until the program has acknowledged every event of an object, as destroying it must. */
void events_await_acks(pthread_mutex_t *mutex, pthread_cond_t *changed,
                       const uint32_t *acknowledged, uint32_t delivered);
