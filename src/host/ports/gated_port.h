/*
 * Connects the gates on one port to that port's governor. In each epoch it copies every gate's
 * report from the gate's shared page, runs the governor, and writes the resulting policies back.
 *
 * Except for gated_port_init(), the caller of each function holds the governor thread's lock.
 */
#pragma once

#include <sys/types.h>

#include "abi/gate_page.h"
#include "abi/protocol.h"
#include "governor/governor.h"
#include "host/ports/governor_thread.h"

struct gated_port {
    struct port_status description; /* Only its isolation mode ever changes. */
    struct governor_thread *thread;
    struct governor governor;
    const struct gid_filter *sensitive_peers; /* See `struct ports`. */
    struct timer next_epoch;
    struct list gates;
    uint64_t last_epoch_ns; /* When the last epoch ran. */
};

/* One tenant on one port. It exists from the tenant's first gate there until the tenant ends. */
struct gated_tenant {
    struct gated_port *port;
    struct governor_tenant governed;
    struct list gates;
    struct tenant_counters closed_gates; /* Their counts, and the tenant's `held_ns`. */
    struct latencies latencies;          /* The latencies of closed gates. */
    uint64_t held_until_ns;              /* The last epoch in which a gate held work. */
    uint64_t ungated_requests;           /* The engine's count of requests before the first gate. */
};

/* The daemon's side of one gate. The tenant can write to `page` at any time. */
struct governed_gate {
    struct gated_tenant *tenant;
    struct gate_page *page;
    struct governor_gate governed;
    struct tenant_counters inherited; /* What the gate counted under an earlier daemon. */
    pid_t pid;
    struct list port_link, tenant_link;
};

/* Any thread may call this. The port's isolation mode replaces `settings.shaping`. */
void gated_port_init(struct gated_port *port, struct governor_thread *thread,
                     const struct port_status *description, struct governor_settings settings,
                     const struct gid_filter *sensitive_peers);

void gated_port_set_isolation(struct gated_port *port, enum isolation isolation);

/* Runs an epoch now, and sets the timer for the next. */
void gated_port_run_epoch(struct gated_port *port);

void gated_tenant_add(struct gated_tenant *tenant, struct gated_port *port);

/* The tenant must have no gates left. */
void gated_tenant_remove(struct gated_tenant *tenant);

/*
 * Puts the gates' counters, class and number of QPs into a status row. On a software port, the row
 * must already have the engine's counters.
 */
void gated_tenant_count(const struct gated_tenant *tenant, uint64_t now_ns,
                        struct tenant_status *row);

void gated_tenant_read_latencies(const struct gated_tenant *tenant, struct latencies *latencies);

/* Writes the terms of the tenant's account to the page of each of the tenant's gates. */
void gated_tenant_publish(const struct gated_tenant *tenant, const struct terms *terms);

/* The gate's page gets its first policy in the next epoch. */
void governed_gate_add(struct governed_gate *gate, struct gated_tenant *tenant,
                       struct gate_page *page, pid_t pid);
/* Also runs an epoch, which gives the gate's share to the other gates. */
void governed_gate_remove(struct governed_gate *gate);
