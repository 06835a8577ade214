/*
 * What each account uses, checked against its quotas and against the daemon's shared resources; and
 * each account's budget of control verbs.
 *
 * Any thread but the engine's may call these functions, which take the ledger's lock.
 */
#pragma once

#include <pthread.h>

#include "abi/terms.h"
#include "base/log.h"
#include "sched/bucket.h"

/* The daemon's resources that all accounts share, by the rule of sched/shared_limit.h. */
enum shared_resource {
    SHARED_THREADS,
    SHARED_DESCRIPTORS,
    SHARED_MAPPINGS,
    SHARED_MEMORY_BYTES,
    SHARED_COUNT,
};

struct resources {
    uint64_t quotas[QUOTA_COUNT];
    uint64_t shared[SHARED_COUNT];
};

struct host_usage {
    pthread_mutex_t lock; /* Protects the ledger and every account's usage. */
    uint64_t sizes[SHARED_COUNT], used[SHARED_COUNT];
    uint64_t contexts;
    uint32_t most_paths; /* The descriptors that are set aside for sockets to other hosts. */
};

/* One account's usage. Zeroed memory is an account that uses nothing. */
struct account_usage {
    struct terms terms;
    uint64_t quotas[LIMIT_PORTS][QUOTA_COUNT];
    uint64_t shared[SHARED_COUNT];
    uint64_t contexts;
    struct bucket control;
};

/* One connection's part of its account's usage. */
struct session_usage {
    struct host_usage *host_usage;
    struct account_usage *account_usage;
    const char *account;
    bool is_exempt; /* Exempt from the shared limits, so that an operator can always connect. */
    uint32_t port;  /* It may change while no quota is held. */
    struct resources held;
};

/* Sizes the shared resources by this process's limits. */
void host_usage_init(struct host_usage *host_usage);

void account_usage_set_terms(struct host_usage *host_usage, struct account_usage *account_usage,
                             const struct terms *terms);
struct terms account_usage_read_terms(struct host_usage *host_usage,
                                      const struct account_usage *account_usage);

/* On one port; or, with LIMIT_PORTS, the most that is held of each on any. */
void account_usage_read_quotas(struct host_usage *host_usage,
                               const struct account_usage *account_usage, uint32_t port,
                               uint64_t held[QUOTA_COUNT]);

/* Returns 0; or -ENOMEM, changing nothing, if some amount would grow past a limit. */
int session_usage_reserve(struct session_usage *usage, const struct resources *wanted,
                          struct reason *reason);

/* Records what is really held. */
void session_usage_record(struct session_usage *usage, const struct resources *held);

/* Waits until the account's budget has room for a verb, or `socket` is hung up. */
void session_usage_await_budget(struct session_usage *usage, int socket);

/* Charges a verb that took much CPU time as several verbs. */
void session_usage_spend_budget(struct session_usage *usage, uint64_t cpu_ns);
