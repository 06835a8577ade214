/*
 * A snapshot of every port's and tenant's counters, for status and metrics. Any thread but the
 * engine's may take a snapshot, without holding the registry's lock.
 */
#pragma once

#include "host/policy/registry.h"
#include "ipc/status.h"

/* One account on one port, with the tenants that it has had since it last connected. */
struct account_status {
    char name[LIMIT_NAME_SIZE];
    uint32_t port;
    uint32_t weight, tenants, qps;
    struct tenant_counters counters;
};

struct account_stats {
    struct account_status *rows;
    size_t count;
};

/*
 * Reads, at one instant, every tenant that the caller may see; and every account, unless `accounts`
 * is NULL. Returns 0 or -ENOMEM. Either way the caller frees the status and the accounts' rows.
 */
int stats_snapshot_take(struct registry *registry, const struct caller *caller,
                        struct status *status, struct account_stats *accounts);
