/* A port's arbiter: whose job goes next, for how long, and what that costs them. */
#pragma once

#include <stdatomic.h>

#include "abi/protocol.h"
#include "host/nic/faults.h"
#include "host/nic/mishap.h"
#include "host/nic/turn.h"
#include "sched/class.h"
#include "sched/fair.h"

struct engine;
struct link;
struct tap;

struct port {
    struct engine *engine;
    struct link *link; /* NULL if it has no address. */
    struct device_description description;
    uint32_t largest_mtu_bytes; /* As it was set. The description's follows the interface. */
    struct fair_node accounts;  /* The root, under isolation `engine`. */
    struct list in_turn;        /* Every queued job, under any other isolation. */
    struct list sensitive;      /* Tenants that were latency or rate ones when last seen. */
    uint64_t wire_free_ns;      /* With a link rate: when the wire has sent what it was given. */
    double wire_ns_per_byte;
};

/* One account on one port. Only the engine's thread changes it. */
struct port_account {
    struct fair_node share;
    uint32_t tap_count;
    struct tap *taps[LIMIT_CAPTURES];
};

/* The packets of a tenant that wait in the link's inbox. */
struct backlog {
    uint32_t packets;
    uint32_t noted_packets; /* So many waited at `noted_ns`. */
    uint64_t noted_ns;
    bool is_growing;
};

/* One tenant on one port. Only the engine's thread changes it, apart from `held`. */
struct port_tenant {
    struct port *port;
    struct port_account *account;
    const char *name;
    struct fair_node share;
    struct list jobs; /* Served in turn, so more QPs only divide the tenant's own share. */
    uint32_t queued_jobs;
    struct backlog backlog;
    struct classifier classifier;
    struct list sensitive_link;
    struct tenant_counters counters;
    struct {
        _Atomic uint32_t contexts, qps, cqs, mrs;
        _Atomic uint64_t registered_bytes, moved_bytes;
    } held;
    struct list contexts;
    struct faults faults;
    struct straggler straggler;
};

static inline bool port_is_isolated(const struct port *port)
{
    return port->description.isolation == ISOLATION_ENGINE;
}

static inline bool port_tenant_meets_mishaps(const struct port_tenant *tenant)
{
    const struct faults *faults = &tenant->faults;

    return faults->loss.effect || faults->duplicate.effect || faults->reorder.effect ||
           tenant->straggler.passage.qp;
}

/* Whether a capture or a fault may want the tenant's packets. For RC and UC, only a call makes it
 * so. */
static inline bool port_tenant_is_observed(const struct port_tenant *tenant)
{
    return tenant->account->tap_count || port_tenant_meets_mishaps(tenant);
}

void port_init(struct port *port, struct engine *engine, const struct device_description *device);

void port_account_init(struct port_account *account, struct port *port);

/* `name` must outlive it. */
void port_tenant_init(struct port_tenant *tenant, struct port *port, struct port_account *account,
                      const char *name);

/* The rest run on the engine's thread. */

/* Call when the tenant's class may have changed, or it has opened or closed a context. */
void port_tenant_review(struct port_tenant *tenant);

/* Whether the port isolates, and another of its tenants minds delay. */
bool port_has_sensitive_rival(const struct port_tenant *tenant);

/* When the port can next give a turn: NEVER if no job waits. */
static inline uint64_t port_ready_ns(const struct port *port)
{
    bool has_work = fair_has_work(&port->accounts) || !list_is_empty(&port->in_turn);

    return has_work ? port->wire_free_ns : NEVER;
}

/* Gives one turn, and advances the engine's clock past it. The port must be ready. */
void port_serve(struct port *port);
