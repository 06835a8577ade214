/*
 * One open device of one process, and the objects that it owns. Control verbs on a context run on
 * one thread at a time, never the engine's.
 */
#pragma once

#include "base/table.h"
#include "host/nic/engine/events.h"
#include "host/nic/memory/segment.h"
#include "host/nic/memory/space.h"
#include "host/nic/overlay/vport.h"

/* The process at the other end of a context's socket. */
struct context_peer {
    pid_t pid; /* Zero if the daemon cannot see it. */
    bool is_operator;
};

struct nic;

struct context {
    struct engine *engine;
    struct nic *nic;
    struct port_tenant *tenant;
    struct context_page *page;
    const struct device_description
        *device; /* Its port's, or in a virtual network `vport_device`. */
    struct vport vport;
    struct table mrs, qps, cqs; /* The engine reads these three. */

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
    struct memory_space memory;
    struct device_description vport_device;
};

static inline const struct device_traits *context_traits(const struct context *context)
{
    return &context->device->traits;
}
