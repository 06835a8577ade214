/*
 * Counts what each account uses, and checks the counts against the account's quotas and the
 * daemon's shared resources. Also paces each account's control verbs.
 *
 * Usage is counted at three levels: a session, its account, and the host. `host_usage.lock`
 * protects the last two, and these functions take it. Any thread but the engine's may call them.
 */
#pragma once

#include <pthread.h>

#include "abi/terms.h"
#include "base/log.h"
#include "sched/bucket.h"

/* The resources that all accounts share. An account may hold no more than remains free. */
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
    pthread_mutex_t lock; /* Protects this struct and every account's usage. */
    uint64_t sizes[SHARED_COUNT], used[SHARED_COUNT];
    uint64_t contexts;         /* Open contexts of all accounts. */
    uint32_t path_descriptors; /* Set aside for sockets to other hosts. */
};

/* One account's usage. Zeroed memory is an account that uses nothing. */
struct account_usage {
    struct terms terms; /* A copy of the account's terms, which needs no lock of the registry. */
    uint64_t quotas[LIMIT_PORTS][QUOTA_COUNT];
    uint64_t shared[SHARED_COUNT];
    uint64_t contexts;
    struct bucket control; /* The budget of control verbs. One token is one verb. */
};

/* One session's part of its account's usage. Only the session's thread uses it. */
struct session_usage {
    struct host_usage *host_usage;
    struct account_usage *account_usage;
    const char *account; /* The account's name, for messages. */
    bool is_exempt;      /* From the shared limits, so that an operator can always connect. */
    uint32_t port;       /* May change only while the session holds no quota. */
    struct resources held;
};

/* Sizes the shared resources by this process's limits. */
void host_usage_init(struct host_usage *host_usage);

void account_usage_set_terms(struct host_usage *host_usage, struct account_usage *account_usage,
                             const struct terms *terms);
struct terms account_usage_read_terms(struct host_usage *host_usage,
                                      const struct account_usage *account_usage);

/*
 * Reads what the account holds on `port`. With LIMIT_PORTS, reads each quota's highest count on any
 * port.
 */
void account_usage_read_quotas(struct host_usage *host_usage,
                               const struct account_usage *account_usage, uint32_t port,
                               uint64_t held[QUOTA_COUNT]);

/*
 * Sets the session's usage to `wanted`. Returns 0; or -ENOMEM, changing nothing, if an amount would
 * grow past a limit.
 */
int session_usage_reserve(struct session_usage *usage, const struct resources *wanted,
                          struct reason *reason);

/* Sets the session's usage to `held` without checking any limit. */
void session_usage_record(struct session_usage *usage, const struct resources *held);

/*
 * Takes one verb from the account's budget, and waits until that verb is due or the client hangs up
 * `socket`.
 */
void session_usage_await_budget(struct session_usage *usage, int socket);

/*
 * Charges a verb as several verbs if it took much time on the session's thread or on the engine's.
 * One verb was charged beforehand.
 */
void session_usage_spend_budget(struct session_usage *usage, uint64_t cpu_ns, uint64_t engine_ns);
