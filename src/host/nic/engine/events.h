/*
 * Events for a tenant: completion channels and the asynchronous queue. Each is a socket, because a
 * send can refuse to block whatever the tenant does to the other end. When one is full, events wait
 * in their sources, so none is lost and nothing is allocated.
 */
#pragma once

#include "base/list.h"
#include "host/nic/engine/timer.h"
#include "ipc/message.h"

struct engine;

struct event_queue {
    struct engine *engine;
    int fd;
    struct list backlog;
    struct timer retry;
    uint64_t retry_ns;
};

/* Part of the CQ, QP or SRQ that events are about. */
struct event_source {
    struct list link;
    uint32_t handle;
    uint32_t pending_types; /* A bit for each type. */
};

/* Adds the socket's reading end and a writing end to `for_tenant`. Returns 0 or a negative errno.
 */
int event_queue_open(struct event_queue *queue, struct engine *engine,
                     struct descriptors *for_tenant);

/* The engine must have withdrawn every source. Takes a queue that failed to open. */
void event_queue_close(struct event_queue *queue);

void event_source_init(struct event_source *source, uint32_t handle);

/* On the engine's thread. */
void event_raise(struct event_queue *queue, struct event_source *source, uint32_t type);
void event_cancel(struct event_queue *queue, struct event_source *source);
