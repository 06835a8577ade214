/*
 * A port's governor turns its gates' reports into their policies, once an epoch. It does no I/O,
 * reads no clock and never allocates. Callers own the structs, and fill in the fields named inputs.
 */
#pragma once

#include "base/list.h"
#include "governor/policy.h"
#include "sched/class.h"

enum shaping {
    SHAPING_NONE, /* Maximum rates only. */
    SHAPING_WINDOW,
    SHAPING_PREEMPT,
};

/* Zero asks the governor to choose, or to measure. */
struct governor_settings {
    enum shaping shaping;
    /* No tenant's own may be larger. */
    uint64_t chunk_bytes;
    uint64_t bytes_per_wait;
    /* The three figures that PeRF must be told of its NIC. */
    uint64_t nic_rate_bps;
    uint64_t nic_qp_messages_per_s;
    uint64_t nic_qps;
    uint64_t link_rate_bps; /* Zero if the port does not say. */
};

/* The best of the present period and the one before. Zero: nothing seen. */
struct record {
    double present, former;
};

/* The search for the total window of one direction. */
struct window_search {
    double total;
    double rise, fall; /* The steps, as fractions. */
    bool settled;      /* It has met a queue since it began. */
};

/* Tenants that have a QP: all, those that are not idle, and those that are sensitive. */
struct tenant_counts {
    uint32_t live, active, sensitive;
};

struct governor {
    struct governor_settings settings;
    struct list tenants;       /* Those of one account are adjacent. */
    bool has_remote_neighbour; /* An input: a sensitive tenant, on a port that this one sends to. */

    uint64_t epoch;
    uint64_t now_ns, span_ns; /* When the last epoch ended, and how long it was. */
    struct tenant_counts census;

    /* What the port has been seen to do: cost and requests a nanosecond, and delays. */
    struct record cost_rate, request_rate, qp_request_rate;
    uint64_t base_rtt_ns, rtt_ns;
    uint64_t period_start_ns;
    struct {
        uint64_t span_ns, longest_delay_ns;
        double cost[DIRECTION_COUNT], requests;
        bool shared; /* The port was not one backlogged QP's all through. */
    } sample;

    uint64_t trial_ns[DIRECTION_COUNT]; /* Since shares were last corrected. */
    struct window_search searches[DIRECTION_COUNT];
    uint64_t fine_chunk_bytes;
    uint64_t drain_epoch; /* The last in which windows were cut to show the base delay. */
    bool wants_drain;
};

/* A tenant's part of one direction of the port. */
struct share {
    double served;           /* Cost, in the last epoch. */
    bool hungry;             /* It would have taken more. */
    uint64_t contends_until; /* An epoch. Those that were hungry of late divide the port. */
    double fraction;         /* For one that does not contend, what it would get if it did. */
    double correction;       /* Feedback's factor, which makes `served` follow `fraction`. */
    bool exempt;             /* From feedback. */
    uint32_t excesses;       /* Trials in a row that gave it too much. */

    /* In the trial: the span of time from which the next correction will be judged. */
    double trial_served;
    bool paused; /* It was not always hungry and backlogged. */
};

/* What a tenant or an account is due. A rate of zero is none. */
struct share_config {
    uint32_t weight;
    uint64_t min_rate_bps;
    uint64_t caps[CAP_COUNT];
};

struct governor_tenant {
    /* Inputs, which may change between epochs. */
    uint64_t account; /* Equal for tenants of one account, which all have the same `of_account`. */
    struct share_config own, of_account;
    uint64_t chunk_bytes;    /* Zero: the governor's. */
    uint64_t bytes_per_wait; /* Zero: the governor's. GOVERNOR_NO_WAITS: chunks alone. */
    /* The governor feeds it from the reports; `pinned` is an input. */
    struct classifier classifier;

    /* The rest is the governor's own. */
    struct list link;
    struct list gates;
    enum load_class class;
    bool live;
    bool backlogged;    /* One of its gates had work outstanding all through the last epoch. */
    uint64_t served_ns; /* When some of its work last completed. */
    double longest_base_ns;
    uint64_t busy_qps, running_qps;
    double request_bytes;     /* The mean, of late. */
    uint64_t caps[CAP_COUNT]; /* Its own, within its part of its account's. */
    struct share shares[DIRECTION_COUNT];
};

#define GOVERNOR_NO_WAITS UINT64_MAX

/* What a gate did in one direction in the last epoch. */
struct governor_flow {
    double served;
    bool stopped;      /* By its window. */
    bool stuck;        /* It has work in flight, and none completed. */
    uint64_t delay_ns; /* The least, or zero. */
    /* These outlast the epoch. */
    uint64_t latest_delay_ns;
    double ns_per_cost; /* Of the group that had that delay. */
    struct record base; /* Of the reciprocal of delay, so that the best is the largest. */
};

struct governor_gate {
    struct gate_report report; /* The input: a fresh copy before each epoch. Any bits are safe. */
    struct gate_policy policy; /* The output. */

    struct list link;
    struct gate_report former;
    struct governor_flow flows[DIRECTION_COUNT];
    double requests, posted_bytes, posted_requests; /* In the last epoch. */
};

void governor_init(struct governor *governor, const struct governor_settings *settings);

/* A tenant starts with weight 1 and no gates, and is removed only when it has none. */
void governor_add_tenant(struct governor *governor, struct governor_tenant *tenant);
void governor_remove_tenant(struct governor *governor, struct governor_tenant *tenant);
void governor_add_gate(struct governor_tenant *tenant, struct governor_gate *gate);
void governor_remove_gate(struct governor_tenant *tenant, struct governor_gate *gate);

/*
 * Runs an epoch, and returns when the next is due: NEVER if there is no gate. It may be called
 * early, as it is when a gate comes or goes, or gets its first QP or loses its last.
 */
uint64_t governor_run(struct governor *governor, uint64_t now_ns);
