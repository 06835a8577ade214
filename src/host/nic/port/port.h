/*
 * The scheduling state of a software device's port, and of each account and tenant on the port.
 *
 * Jobs wait in run queues, which are the leaves of a fair queue (sched/fair.h):
 *
 *     traffic class -> account -> tenant's run queue -> jobs, round-robin
 *
 * Unless the port's isolation is `engine`, all the jobs of a class share one run queue.
 * run_queues.h chooses the next job, rate_limits.h applies maximum rates, and arbiter.h runs the
 * turn.
 *
 * Any thread may initialize these structures. After that only the engine's thread changes them,
 * except where a member's comment says otherwise.
 */
#pragma once

#include <stdatomic.h>

#include "host/nic/debug/packet_hook.h"
#include "host/nic/port/rate_limits.h"

/* If the engine serves a backlogged port late, the port may catch up on this much wire time. */
#define WIRE_CATCH_UP_NS MILLISECOND

struct link;
struct nic;

/* Jobs that are served round-robin. Opening more QPs only divides a tenant's own share. */
struct run_queue {
    struct fair_node share;
    struct list jobs;
    uint32_t class;
};

/*
 * A guaranteed minimum rate. The account or tenant is due for a turn while `bucket` is not in debt.
 */
struct min_rate {
    struct bucket bucket;
    /* In a heap while the owner has work. The key is when the owner is next due. */
    struct heap_node node;
};

struct traffic_class {
    struct fair_node share;
    struct run_queue common; /* The run queue of every tenant, unless the isolation is `engine`. */
    uint32_t rank;           /* A class of higher rank is preferred. */
    struct rate_limiter limiter;
};

/* What the engine's other ports need during a port's turn. engine_queue.c sets this before the
 * turn. */
struct other_ports {
    bool share_the_engine; /* If false, so are the other members. */
    bool have_work;
    bool have_sensitive_tenant;
};

struct port {
    struct engine *engine;
    struct nic *nic;   /* The directory that lists the port. */
    struct link *link; /* NULL if the port has no IP address. */
    struct device_description description;
    /* The configured MTU. The MTU in `description` is also limited by the network interface. */
    uint32_t largest_mtu_bytes;
    /* The latency-sensitive tenants, whose class was `latency` or `rate` when last checked. */
    struct list sensitive;
    /* With a link rate, when the modelled wire will have sent all that it has been given. */
    uint64_t wire_free_ns;
    double wire_ns_per_byte;    /* Zero if the port has no link rate. */
    double wire_ns_per_message; /* Zero if the port has no message rate. */
    bool has_wire; /* A link rate, a message rate or cache misses take time on the wire. */
    struct port_model model;
    uint64_t cache_loads;  /* How many times a QP has been loaded into the modelled QP cache. */
    uint64_t capacity_bps; /* The bandwidth that the port can guarantee. */

    uint32_t queued_jobs;
    struct other_ports others;
    bool has_classes; /* If false, all traffic is in class 0, which has no rate limit. */
    uint32_t root_count;
    /* The roots of the fair queue, by precedence: the strict classes, and then `shared`. */
    struct fair_node *roots[QOS_CLASSES + 1];
    struct heap min_rates;   /* The minimum rates of the accounts that have work. */
    struct fair_node shared; /* The parent of the classes that are not strict. */
    struct qos qos;
    struct traffic_class classes[QOS_CLASSES];
};

/* One account on one port. */
struct port_account {
    struct port *port;
    uint32_t queued_jobs;
    struct min_rate min_rate;
    struct heap min_rates; /* The minimum rates of the account's tenants that have work. */
    struct rate_limiter limiter;
    struct fair_node shares[QOS_CLASSES]; /* The account's node under each traffic class. */
    /* The account's node in the queue of each class's rate limiter. */
    struct fair_node class_limit_queues[QOS_CLASSES];
    /* A leaf of the engine queue (engine_queue.h). It has no parent if there is only one port. */
    struct fair_node engine_share;
    struct terms terms;
    struct tap_set taps;
    uint32_t paths; /* The account's paths to other hosts. Protected by the link's lock. */
    uint64_t kernel_owed_bytes; /* The debt of meters that have closed (ip/kernel_meter.h). */
    /* Paces the helper's work for the account's endpoints. Protected by the NIC's `ip_lock`. */
    uint64_t kernel_setup_ns;
};

/* The packets of a tenant that wait in the link's inbox. A growing backlog triggers CNPs. */
struct rx_backlog {
    uint32_t packets;
    uint32_t sampled_packets; /* The value of `packets` at `sampled_ns`. */
    uint64_t sampled_ns, next_cnp_ns;
    bool is_growing;
};

/* One tenant on one port. */
struct port_tenant {
    struct port *port;
    struct port_account *account;
    uint32_t queued_jobs;    /* In run queues. */
    uint32_t throttled_jobs; /* In rate limiters' queues. */
    /*
     * Waiting time has been counted up to here. After a turn, this is when the turn's bytes leave
     * the wire.
     */
    uint64_t held_since_ns;
    /* How many times longer than estimated the tenant's recent turns have taken. At least 1. */
    float slowdown;
    struct min_rate min_rate;
    struct rate_limiter limiter;
    struct run_queue run_queues[QOS_CLASSES];
    struct rx_backlog backlog;
    struct classifier classifier; /* Derives the tenant's class from its traffic. */
    struct list sensitive_link;   /* In the port's `sensitive` list. */
    struct tenant_counters counters;
    /* What the tenant has created. Session threads change these counts too. */
    struct {
        _Atomic uint32_t contexts, qps, cqs, mrs;
        _Atomic uint64_t registered_bytes, moved_bytes;
    } objects;
    /*
     * The tenant's open contexts on this port. A session thread holds `contexts_lock` while the
     * engine changes the list or `latencies` for it, so other threads can read both under the lock.
     */
    struct list contexts;
    pthread_mutex_t contexts_lock;
    struct faults faults; /* Injected faults. */
    /* Where the tenant's jobs wait for its own limiter, its account's, and each class's. */
    struct wait_queue own_limit_queue, account_limit_queue, class_limit_queues[QOS_CLASSES];
    struct packet_hook hook;
    struct latencies latencies;                    /* The samples of contexts that have closed. */
    uint64_t reported_held_ns, reported_capped_ns; /* Belong to port_tenant_read_counters(). */
};

static inline bool port_is_isolated(const struct port *port)
{
    return port->description.isolation == ISOLATION_ENGINE;
}

void port_init(struct port *port, struct engine *engine, const struct device_description *device);

/* Call this at most once, before the port has a QP. */
void port_set_model(struct port *port, const struct port_model *model);

/* How late the engine may serve the port, so that it can sleep. Zero if the engine must spin. */
uint64_t port_slack_ns(const struct port *port);

void port_account_init(struct port_account *account, struct port *port);

/* `name` must outlive the tenant. */
void port_tenant_init(struct port_tenant *tenant, struct port *port, struct port_account *account,
                      const char *name);

/*
 * Reads the counters while the engine runs, with the waiting time counted up to `now_ns`. Any
 * thread may call this, but only one at a time.
 */
struct tenant_counters port_tenant_read_counters(struct port_tenant *tenant, uint64_t now_ns);

/* Only the engine's thread calls the functions below. */

/*
 * These apply weights, minimum rates and maximum rates. Weights and minimum rates take effect only
 * if the isolation is `engine`, apart from an account's weight in the engine queue. After setting
 * an account's values, set those of each of its tenants.
 */
void port_account_set_terms(struct port_account *account, struct port *port,
                            const struct terms *terms);
void port_tenant_set_terms(struct port_tenant *tenant, const struct terms *terms);

void port_set_qos(struct port *port, const struct qos *qos);

/* Before the next turn, set the terms of every account and tenant that has a job. */
void port_set_isolation(struct port *port, enum isolation isolation);

/*
 * Call this when the tenant's class may have changed, or the tenant has opened or closed a context.
 */
void port_tenant_update_class(struct port_tenant *tenant);

/* Brings the tenant's counters of waiting time, `held_ns` and `capped_ns`, up to date. */
void port_tenant_count_held(struct port_tenant *tenant);

/*
 * Whether the isolation is `engine`, and the port has a latency-sensitive tenant. A tenant stops
 * being sensitive by going idle, so each call also checks the class of the first such tenant.
 */
bool port_check_sensitive(struct port *port);

/*
 * Whether a latency-sensitive tenant other than `tenant` is on a port whose isolation is `engine`.
 * Call this during a turn on `tenant`'s port.
 */
bool port_has_other_sensitive_tenant(const struct port_tenant *tenant);

/* As above, but also ignores `peer`, the tenant at the other end of a request. */
bool port_has_sensitive_third_tenant(const struct port_tenant *tenant,
                                     const struct port_tenant *peer);

/* Returns when the port can next give a turn, or NEVER if no job is queued. */
static inline uint64_t port_ready_ns(const struct port *port)
{
    return port->queued_jobs ? port->wire_free_ns : NEVER;
}
