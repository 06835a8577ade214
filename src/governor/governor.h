/*
 * The governor divides a port among the gates that send on it. Once per epoch (0.2 to 50 ms) it
 * reads every gate's report and writes every gate's policy, in these steps:
 *
 *   meter.c              measures the port's rate and delays, and classifies tenants
 *   latency.c            follows the latency target
 *   service.c            finds how much of the port each tenant uses
 *   demand.c             finds the tenants that cannot use their share
 *   shares.c             gives each account, and then each tenant, a fraction of the port
 *   window.c, preempt.c  turn the fractions into policies; a port uses one of the two
 *   deep.c               replaces the policies of a tenant that has no active neighbour
 *   caps.c               adds the maximum rates
 *
 * The governor does no I/O, reads no clock, never allocates and takes no lock. The caller owns all
 * the structs, and fills in the fields marked as inputs.
 */
#pragma once

#include "base/histogram.h"
#include "base/list.h"
#include "governor/policy.h"
#include "sched/class.h"

enum shaping {
    SHAPING_NONE, /* Maximum rates only. */
    SHAPING_WINDOW,
    SHAPING_PREEMPT,
};

/* In each numeric field, zero lets the governor choose or measure the value. */
struct governor_settings {
    enum shaping shaping;
    /* The chunk size, and the bytes per WAIT. A tenant's own setting can only lower them. */
    uint64_t chunk_bytes;
    uint64_t bytes_per_wait;
    uint64_t latency_target_ns; /* For the median time from post to completion. */
    /* The three properties of the NIC that PeRF takes as configuration. */
    uint64_t nic_rate_bps;
    uint64_t nic_qp_messages_per_s;
    uint64_t nic_qps;
    uint64_t link_rate_bps; /* Zero unless the port is known to reach this speed. */
    /* The speed that a real port reports, which its path or its PCIe link may not reach. */
    uint64_t reported_rate_bps;
};

/* The largest sample of the current and the previous measurement period. Zero: no sample yet. */
struct windowed_max {
    double current, previous;
};

/* The state of the search for one direction's total window. window.c explains the search. */
struct window_search {
    double total;        /* In units of cost. */
    double rise, fall;   /* The next step up and down, as fractions of `total`. */
    bool has_seen_queue; /* This ends the fast start. */
};

/*
 * Tenants that have a QP (live), are not idle (active), and are of class latency or rate
 * (sensitive).
 */
struct tenant_counts {
    uint32_t live, active, sensitive;
    uint32_t rate; /* The sensitive tenants that are of class rate. */
};

struct governor {
    struct governor_settings settings;
    struct list tenants; /* The tenants of one account are adjacent. */
    /* Input: this port sends to another host's port that has a sensitive tenant. */
    bool has_remote_neighbour;

    uint64_t epoch;
    uint64_t now_ns, span_ns; /* When the last epoch ended, and how long it was. */
    struct tenant_counts tenant_counts;

    /* The port's measured peak rates, in cost or requests per nanosecond. */
    struct windowed_max cost_rate, request_rate, qp_request_rate;
    struct windowed_max burst_rate; /* The cost of one timed group of requests, over its delay. */
    /* The least base delay of any flow, and the least recent delay. */
    uint64_t base_rtt_ns, rtt_ns;
    uint64_t period_start_ns; /* When the windowed maxima were last rotated. */
    /* The rate sample that is being gathered. It may span several epochs. */
    struct {
        uint64_t span_ns, longest_delay_ns;
        double cost[DIRECTION_COUNT], requests;
        /* At some point, the load was other than exactly one QP that was always busy. */
        bool shared;
    } sample;

    uint64_t feedback_span_ns[DIRECTION_COUNT]; /* Time since shares were last corrected. */
    struct window_search searches[DIRECTION_COUNT];
    uint64_t fine_chunk_bytes; /* Zero while no tenant is sensitive. */
    double delay_limit_ns;     /* See latency.c. */
    uint64_t drain_epoch; /* The last epoch in which windows were cut to measure base delays. */
    bool wants_drain;
};

/* A tenant's part of one direction of the port. */
struct share {
    double served;   /* The cost that completed in the last epoch. */
    bool backlogged; /* The tenant would have used more of the port. */
    /* An epoch. The tenants that were recently backlogged divide the port. */
    uint64_t contends_until;
    double fraction; /* Of the port. If the tenant does not contend, what it would get if it did. */
    double correction; /* The feedback factor, at most 1, that makes `served` follow `fraction`. */
    bool exempt;       /* Feedback does not apply, and `correction` is 1. */
    uint32_t excesses; /* Consecutive feedback intervals in which the tenant got too much. */

    double rate;         /* A moving average of `served`, per nanosecond. */
    double use_per_cost; /* Converts `served` and `rate` into bytes on the link. */
    double demand;       /* The most that a rate tenant can use, as `rate`. Zero: unknown. */
    uint64_t demand_found_ns;
    uint64_t doubted_ns;   /* Since then, feedback has held other tenants to this tenant's rate. */
    uint64_t port_full_ns; /* The last time at which the port was full. */

    /* Sums over the current feedback interval. */
    double interval_served;
    bool paused; /* In some epoch the tenant was not backlogged, or ran out of work. */
};

/* The weight and rates that a tenant or an account is configured with. A rate of zero is unset. */
struct share_config {
    uint32_t weight;
    uint64_t min_rate_bps;
    uint64_t caps[CAP_COUNT];
};

struct governor_tenant {
    /* Inputs, which may change between epochs. */
    /* Equal for the tenants of one account, which all have the same `of_account`. */
    uint64_t account;
    struct share_config own, of_account;
    uint64_t chunk_bytes;    /* Zero: the governor's. */
    uint64_t bytes_per_wait; /* Zero: the governor's. GOVERNOR_NO_WAITS: chunks alone. */
    /* The governor feeds the classifier from the reports. Only `pinned` is an input. */
    struct classifier classifier;

    /* The remaining fields belong to the governor. */
    struct list link;
    struct list gates;
    enum load_class class;
    bool live;              /* It has a QP on this port. */
    bool always_busy;       /* One of its gates had work outstanding throughout the last epoch. */
    uint64_t served_ns;     /* When some of its work last completed. */
    double longest_base_ns; /* The largest base delay among its flows. */
    uint64_t busy_qps, running_qps; /* `running_qps` is the limit per gate under `preempt`. */
    uint64_t extra_qps;             /* The part of that limit that feedback has added. */
    double request_bytes;           /* The mean size, in the last epoch that had requests. */
    /* Its own maximum rates, or its part of its account's if that is less. */
    uint64_t caps[CAP_COUNT];
    struct share shares[DIRECTION_COUNT];
};

#define GOVERNOR_NO_WAITS UINT64_MAX

/* A flow is one gate's traffic in one direction. The first four fields describe the last epoch. */
struct governor_flow {
    double served;     /* The cost that completed. */
    bool stopped;      /* The window held back work. */
    bool stuck;        /* Work is in flight, and none completed. */
    uint64_t delay_ns; /* The least time from post to completion, or zero if nothing was timed. */
    /* The remaining fields outlast the epoch. */
    uint64_t latest_delay_ns; /* The last `delay_ns` that was not zero. */
    double ns_per_cost;       /* That delay, divided by the cost of the group that had it. */
    struct windowed_max base; /* Holds 1 / delay, so that the maximum stands for the least delay. */
};

struct governor_gate {
    /* Input: a fresh copy before each epoch. It need not be trustworthy. */
    struct gate_report report;
    /* Input, read only with a latency target. The gate may write to it meanwhile. */
    const struct latencies *latencies;
    struct gate_policy policy; /* Output. */
    uint64_t untimed_cost;     /* Output. See `untimed_cost` in abi/gate_page.h. */

    struct list link;
    struct gate_report previous; /* The report of the epoch before. */
    struct governor_flow flows[DIRECTION_COUNT];
    uint64_t sample_counts[2]; /* The timely and the late samples of `latencies` so far. */
    double requests, posted_bytes, posted_requests; /* In the last epoch. */
};

void governor_init(struct governor *governor, const struct governor_settings *settings);

/* A tenant starts with weight 1 and no gates, and is removed only when it has none. */
void governor_add_tenant(struct governor *governor, struct governor_tenant *tenant);
void governor_remove_tenant(struct governor_tenant *tenant);
void governor_add_gate(struct governor_tenant *tenant, struct governor_gate *gate);
void governor_remove_gate(struct governor_gate *gate);

/*
 * Runs one epoch. Returns when the next epoch is due, or NEVER if there is no gate. An early call
 * is allowed: the daemon makes one when a gate comes or goes, gets its first QP or loses its last.
 */
uint64_t governor_run(struct governor *governor, uint64_t now_ns);
