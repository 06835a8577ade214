/* A status report: what the registry, the engine and the gates know of each port and tenant. */
#pragma once

#include "abi/status.h"
#include "host/daemon/registry.h"

/* One account on one port, with the tenants that it has had since it last connected. */
struct account_status {
    char name[LIMIT_NAME_SIZE];
    uint32_t port;
    uint32_t weight, tenants, qps;
    struct tenant_counters counters;
};

struct account_roll {
    struct account_status *rows;
    size_t count;
};

/*
 * Reads, at one instant, every tenant that the caller may see; and every account, unless `accounts`
 * is NULL. Returns 0 or -ENOMEM. Either way the caller frees the status and the accounts' rows.
 */
int roll_call_take(struct registry *registry, const struct caller *caller, struct status *status,
                   struct account_roll *accounts);
