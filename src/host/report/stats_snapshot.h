/*
 * A snapshot of every port's and tenant's counters, for status and metrics. Any thread but the
 * engine's may take a snapshot. The calling thread does the work, and reads the engine's counters
 * while the engine runs, so a snapshot costs the engine the same however many tenants there are.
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
 * Reads every tenant that the caller may see; and every account, unless `accounts`
 * is NULL. Returns 0 or -ENOMEM. Either way the caller frees the status and the accounts' rows.
 */
int stats_snapshot_take(struct registry *registry, const struct caller *caller,
                        struct status *status, struct account_stats *accounts);
