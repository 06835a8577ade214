/*
 * A context is one open device of one process, with the objects that the process has created on the
 * device. The client's session thread executes the context's control verbs, and is the only thread
 * that adds or removes objects, directly or inside an engine_call(). The engine's thread reads the
 * tables of regions, QPs and CQs without a lock.
 */
#pragma once

#include "base/table.h"
#include "host/nic/engine/events.h"
#include "host/nic/memory/segment.h"
#include "host/nic/memory/space.h"
#include "host/nic/overlay/vport.h"

/* The process at the other end of a context's socket. */
struct context_peer {
    pid_t pid; /* Zero if the process is not visible in the daemon's PID namespace. */
    bool is_operator;
};

struct nic;

struct context {
    struct engine *engine;
    struct nic *nic;
    struct port_tenant *tenant;
    struct context_page *page; /* Shared with the tenant, and so untrusted. */
    /* The port's description or, in a virtual network, `vport_device`. */
    const struct device_description *device;
    struct vport vport;
    struct table mrs, qps, cqs; /* By handle. */

    /* Only the engine's thread uses these four. See transport/doorbell.h. */
    struct polled_doorbell doorbell;
    struct job doorbell_job;
    /* Groups of doorbells that have been taken from the page, and not yet scanned. */
    uint64_t rung_groups;
    uint32_t next_word; /* The next word to scan in the lowest of those groups. */

    struct table segments, pds, channels, srqs, xrcds;
    uint64_t registered_bytes, shared_bytes;
    struct segment *page_segment;
    struct event_queue async_events;
    struct event_source port_event;
    struct list tenant_link;
    int wake_fd; /* The eventfd with which the tenant wakes a sleeping engine. */
    struct context_peer peer;
    uint32_t number; /* Identifies the context in listings. A later context has a higher number. */
    /*
     * The session thread holds this lock while it destroys an object, or sets `is_closing`. Under
     * the lock, another thread can therefore read the objects of a context that is not closing.
     */
    pthread_mutex_t destroy_lock;
    bool is_closing;
    struct memory_space memory;
    struct device_description vport_device;
};

static inline const struct device_traits *context_traits(const struct context *context)
{
    return &context->device->traits;
}
