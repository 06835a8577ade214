/* A port's arbiter: it gives turns, says how long they are, and bills for them. */
#pragma once

#include <stdatomic.h>

#include "host/nic/debug/packet_hook.h"
#include "host/nic/port/rate_limits.h"

struct link;
struct nic;

/* Jobs that are served round-robin, so more QPs only divide their tenant's own share. */
struct run_queue {
    struct fair_node share;
    struct list jobs;
    uint32_t class;
};

/* A guaranteed minimum rate. Its owner is due for a turn while the bucket is out of debt. */
struct min_rate {
    struct bucket bucket;
    struct heap_node node;
};

struct traffic_class {
    struct fair_node share;
    struct run_queue common; /* For every tenant, unless the isolation is `engine`. */
    uint32_t rank;           /* Higher is better. */
    struct rate_limiter limiter;
};

struct port {
    struct engine *engine;
    struct nic *nic;   /* The directory that lists the port. */
    struct link *link; /* NULL if the port has no IP address. */
    struct device_description description;
    uint32_t largest_mtu_bytes; /* As it was set. The description's follows the interface. */
    struct list sensitive;      /* Tenants that were latency or rate ones when last seen. */
    uint64_t wire_free_ns;      /* With a link rate: when the wire has sent what it was given. */
    double wire_ns_per_byte;
    uint64_t capacity_bps; /* What it can be counted on for. */

    uint32_t queued_jobs;
    bool has_classes; /* Otherwise all is in class 0, which has no limit. */
    uint32_t root_count;
    struct fair_node
        *roots[QOS_CLASSES + 1]; /* The strict classes, highest first; then `shared`. */
    struct heap min_rates;       /* Of accounts that have work. */
    struct fair_node shared;     /* Over the classes that are not strict. */
    struct qos qos;
    struct traffic_class classes[QOS_CLASSES];
};

/* One account on one port. Only the engine's thread changes it. */
struct port_account {
    uint32_t queued_jobs;
    struct min_rate min_rate;
    struct heap min_rates; /* Of its tenants that have work. */
    struct rate_limiter limiter;
    struct fair_node shares[QOS_CLASSES];
    struct fair_node
        class_limit_queues[QOS_CLASSES]; /* Its place in the queue of each class's limiter. */
    struct terms terms;
    struct tap_set taps;
    uint32_t paths; /* Under the link's lock. */
};

/* The packets of a tenant that wait in the link's inbox. */
struct rx_backlog {
    uint32_t packets;
    uint32_t sampled_packets; /* So many waited at `noted_ns`. */
    uint64_t sampled_ns, next_cnp_ns;
    bool is_growing;
};

/* One tenant on one port. Only the engine's thread changes it, apart from `held`. */
struct port_tenant {
    struct port *port;
    struct port_account *account;
    uint32_t queued_jobs, throttled_jobs;
    uint64_t held_since_ns; /* When that was last counted; or when its own turn leaves the wire. */
    float slowdown;         /* How many times longer than calibrated its work has lately taken. */
    struct min_rate min_rate;
    struct rate_limiter limiter;
    struct run_queue run_queues[QOS_CLASSES];
    struct rx_backlog backlog;
    struct classifier classifier;
    struct list sensitive_link;
    struct tenant_counters counters;
    struct {
        _Atomic uint32_t contexts, qps, cqs, mrs;
        _Atomic uint64_t registered_bytes, moved_bytes;
    } objects;
    struct list contexts;
    struct faults faults;
    struct wait_queue own_limit_queue, account_limit_queue, class_limit_queues[QOS_CLASSES];
    struct packet_hook hook;
    struct latencies latencies; /* Of contexts that have closed. */
};

static inline bool port_is_isolated(const struct port *port)
{
    return port->description.isolation == ISOLATION_ENGINE;
}

void port_init(struct port *port, struct engine *engine, const struct device_description *device);

void port_account_init(struct port_account *account, struct port *port);

/* `name` must outlive it. */
void port_tenant_init(struct port_tenant *tenant, struct port *port, struct port_account *account,
                      const char *name);

/* The rest run on the engine's thread. */

/*
 * Each takes the terms that are in force. Weights and minimums act under `engine`, and maximum
 * rates in every mode. An account's tenants must be given theirs next.
 */
void port_account_set_terms(struct port_account *account, struct port *port,
                            const struct terms *terms);
void port_tenant_set_terms(struct port_tenant *tenant, const struct terms *terms);

void port_set_qos(struct port *port, const struct qos *qos);

/* Call when the tenant's class may have changed, or it has opened or closed a context. */
void port_tenant_update_class(struct port_tenant *tenant);

/* Brings `held_ns` and `capped_ns` up to now. */
void port_tenant_count_held(struct port_tenant *tenant);

/* Whether the port isolates, and another of its tenants minds delay. */
bool port_has_other_sensitive_tenant(const struct port_tenant *tenant);
/* The same, not counting the tenant at the other end of a request. */
bool port_has_sensitive_third_tenant(const struct port_tenant *tenant,
                                     const struct port_tenant *peer);

/* When the port can next give a turn: NEVER if no job waits. */
static inline uint64_t port_ready_ns(const struct port *port)
{
    return port->queued_jobs ? port->wire_free_ns : NEVER;
}
