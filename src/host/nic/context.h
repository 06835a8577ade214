/*
 * One open device of one process, and the objects that it owns. Control verbs on a context run on
 * one thread at a time, never the engine's.
 */
#pragma once

#include "base/futex.h"
#include "base/table.h"
#include "host/nic/engine.h"
#include "host/nic/events.h"
#include "host/nic/kernel_copy.h"
#include "host/nic/segment.h"
#include "host/nic/staging.h"
#include "host/nic/vport.h"

/* The process at the other end of a context's socket. */
struct context_peer {
    pid_t pid; /* Zero if the daemon cannot see it. */
    bool is_operator;
};

struct context {
    struct engine *engine;
    struct port_tenant *tenant;
    struct context_page *page;
    const struct device_description
        *device; /* Its port's, or in a virtual network `vport_device`. */
    struct vport vport;
    struct table mrs, qps, cqs; /* The engine reads these three. */
    struct mr *_Atomic *keys;   /* Chains of regions and windows, by key. */

    struct job doorbell_job;
    uint64_t rung_groups; /* Taken from the page, and not yet looked into. */
    uint32_t next_word;   /* Within the lowest of those groups. */

    struct table segments, pds, channels, srqs;
    uint64_t registered_bytes, shared_bytes;
    struct segment *page_segment;
    struct event_queue async_events;
    struct event_source port_event;
    struct list tenant_link;
    int wake_fd;
    struct context_peer peer;
    struct kernel_copier kernel_copier;
    uint32_t busy_regions_posted;
    _Atomic uint64_t unmapped_bytes[UNMAPPED_CAUSE_COUNT];
    struct staging staging;
    struct device_description vport_device;
};

static inline const struct device_traits *context_traits(const struct context *context)
{
    return &context->device->traits;
}

/* One control verb: what came in, and what goes back. */
struct command {
    struct context *context;
    struct context_peer peer;
    const struct request *request;
    const struct descriptors *received;
    struct reply *reply;
    struct descriptors *sent; /* Closed by the caller once sent, or if the verb fails. */
};

/* Answers REQUEST_OPEN, and sets `command->context`. Returns 0 or a negative errno. */
int context_open(struct port_tenant *tenant, const struct vport *vport, struct command *command);

/* Answers any request that needs an open context. Returns 0 or a negative errno. */
int context_execute(const struct command *command);

/* Destroys whatever the tenant left. Takes NULL. */
void context_close(struct context *context);

/* Runs `verb` on the engine's thread, for a change that cannot be made anywhere else. */
int context_on_engine(const struct command *command, int (*verb)(const struct command *command));

/* Finds a handle for a new object and puts it in the reply. Returns 0 or -ENOMEM. */
int context_reserve(const struct command *command, struct table *table, const char *plural);

/*
 * Checks that a queue fits where the tenant says, and returns its start, or NULL. The caller counts
 * itself in `(*segment)->queues`.
 */
void *context_locate(struct context *context, struct location location, uint64_t size,
                     struct segment **segment);

/* The context has something to poll for. If its poller shares the engine's core, that runs next. */
static inline void context_note_news(struct context *context)
{
    if (unlikely(atomic_load_explicit(&context->page->polls_beside_engine, memory_order_relaxed)))
        context->engine->idling.is_awaited = true;
}

/* Ends the nap of a poller that waits for `reason`. With no fence it can miss; naps are short. */
static inline void context_rouse(struct context *context, enum nap_reason reason)
{
    _Atomic uint32_t *napping = &context->page->napping;

    context_note_news(context);
    if (unlikely(atomic_load_explicit(napping, memory_order_relaxed) & reason)) {
        atomic_store_explicit(napping, 0, memory_order_relaxed);
        futex_wake(napping);
        context->engine->turn.work += WORK_PER_SYSTEM_CALL;
    }
}
