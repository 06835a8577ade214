/*
 * Delivers completion events and asynchronous events to a tenant. Each event queue is a socket,
 * because send() can be made non-blocking whatever the tenant does to the other end. When the
 * socket is full, an event stays pending as a bit in its source and is retried, so nothing is
 * allocated. Pending events of one type from one source are merged.
 *
 * A session thread opens and closes a queue. Only the engine's thread raises and cancels events.
 */
#pragma once

#include "base/list.h"
#include "host/nic/engine/timer.h"
#include "ipc/message.h"

struct engine;

struct event_queue {
    struct engine *engine;
    int fd;
    struct list backlog; /* The sources that have pending events. */
    struct timer retry;
    uint64_t retry_ns; /* The current interval between retries. */
};

/* Embedded in the CQ, QP, SRQ or context that the events are about. */
struct event_source {
    struct list link;
    uint32_t handle;
    uint32_t pending_types; /* A bit for each event type that has not been sent yet. */
};

/* Adds the socket's reading end to `for_tenant`. Returns 0 or a negative errno. */
int event_queue_open(struct event_queue *queue, struct engine *engine,
                     struct descriptors *for_tenant);

/* Every source must have been cancelled. Also takes a queue that failed to open. */
void event_queue_close(struct event_queue *queue);

void event_source_init(struct event_source *source, uint32_t handle);

void event_raise(struct event_queue *queue, struct event_source *source, uint32_t type);

/* Drops the source's pending events. */
void event_cancel(struct event_queue *queue, struct event_source *source);
