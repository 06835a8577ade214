/*
 * A snapshot of every port's and tenant's counters, for status and metrics. Any thread but the
 * engine's may take a snapshot. The function takes the registry's lock, and reads the counters in
 * one call on the engine's thread, so that they are consistent.
 */
#pragma once

#include "host/policy/registry.h"
#include "ipc/status.h"

/*
 * One account on one port. The counters include the tenants that have ended since the account last
 * had no connection.
 */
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
