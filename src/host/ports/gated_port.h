/*
 * A port as its gates see it: their pages, and the governor between them. All of it belongs to the
 * engine's thread, where epochs run on a timer, so it has no lock.
 */
#pragma once

#include "abi/gate_page.h"
#include "governor/governor.h"
#include "host/nic/engine/engine.h"

struct gated_port {
    struct port_status description; /* Never changes. */
    struct engine *engine;
    struct governor governor;
    const struct gid_filter *sensitive_peers;
    struct timer next_epoch;
    struct list gates;
    uint64_t last_epoch_ns; /* When the last epoch ran. */
};

/* One tenant on one port, from its first gate there until the tenant ends. */
struct gated_tenant {
    struct gated_port *port;
    struct governor_tenant governed;
    struct list gates;
    struct tenant_counters
        closed_gates;           /* What gates counted that have since left; and `held_ns`. */
    struct latencies latencies; /* The same. */
    uint64_t held_until_ns;     /* The last epoch that found one of its gates holding work. */
    uint64_t ungated_requests;  /* What the engine had counted when the first one came. */
};

struct governed_gate {
    struct gated_tenant *tenant;
    struct gate_page *page;
    struct governor_gate governed;
    struct tenant_counters inherited; /* What it had counted under an earlier daemon. */
    pid_t pid;
    struct list port_link, tenant_link;
};

/* Any thread may call this one. The port's isolation decides the settings' `shaping`. */
void gated_port_init(struct gated_port *port, struct engine *engine,
                     const struct port_status *description, struct governor_settings settings,
                     const struct gid_filter *sensitive_peers);

/* Runs an epoch now, and sets the timer for the next. */
void gated_port_run_epoch(struct gated_port *port);

void gated_tenant_add(struct gated_tenant *tenant, struct gated_port *port);

/* It must have no gates. */
void gated_tenant_remove(struct gated_tenant *tenant);

/* Puts what the gates know in a row, which on a software port already has what the engine does. */
void gated_tenant_describe(const struct gated_tenant *tenant, uint64_t now_ns,
                           struct tenant_status *row);

/* Shows each of its gates the terms of its account. */
void gated_tenant_publish(const struct gated_tenant *tenant, const struct terms *terms);

/* Its page has a policy from the next epoch on. */
void governed_gate_add(struct governed_gate *gate, struct gated_tenant *tenant,
                       struct gate_page *page, pid_t pid);
/* Runs an epoch. */
void governed_gate_remove(struct governed_gate *gate);
