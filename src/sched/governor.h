/*
 * A port's governor turns its gates' reports into their policies, once an epoch. It does no I/O,
 * reads no clock and never allocates. Callers own the structs, and fill in the fields named inputs.
 */
#pragma once

#include "base/list.h"
#include "sched/class.h"
#include "sched/policy.h"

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
};

struct governor {
    struct governor_settings settings;
    struct list tenants;
};

struct governor_tenant {
    /* Inputs, which may change between epochs. */
    uint64_t account; /* Equal for tenants of one account. Accounts weigh the same. */
    uint32_t weight;
    uint64_t max_rate_bps;   /* Zero: none. */
    uint64_t chunk_bytes;    /* Zero: the governor's. */
    uint64_t bytes_per_wait; /* Zero: the governor's. GOVERNOR_NO_WAITS: chunks alone. */
    /* The governor feeds it from the reports; `pinned` is an input. */
    struct classifier classifier;

    struct list link;
    struct list gates;
};

#define GOVERNOR_NO_WAITS UINT64_MAX

struct governor_gate {
    struct gate_report report; /* The input: a fresh copy before each epoch. Any bits are safe. */
    struct gate_policy policy; /* The output. */

    struct list link;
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
