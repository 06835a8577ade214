/*
 * What each account holds, against its quotas and against what the daemon has; and its budget of
 * control verbs. Any thread may call but the engine's.
 */
#pragma once

#include <pthread.h>

#include "abi/terms.h"
#include "sched/bucket.h"

/* What all accounts draw from. See sched/commons.h. */
enum common {
    COMMON_THREADS,
    COMMON_DESCRIPTORS,
    COMMON_MAPPINGS,
    COMMON_MEMORY_BYTES,
    COMMON_COUNT,
};

struct holdings {
    uint64_t quotas[QUOTA_COUNT];
    uint64_t commons[COMMON_COUNT];
};

struct ledger {
    pthread_mutex_t lock; /* Over itself, and all books. */
    uint64_t sizes[COMMON_COUNT], used[COMMON_COUNT];
    uint64_t contexts;
    uint32_t most_paths; /* The descriptors that are set aside for sockets to other hosts. */
};

/* One account's. Zeroed memory holds nothing. */
struct books {
    struct terms terms;
    uint64_t quotas[LIMIT_PORTS][QUOTA_COUNT];
    uint64_t commons[COMMON_COUNT];
    uint64_t contexts;
    struct bucket control;
};

/* One connection's part of them. */
struct stake {
    struct ledger *ledger;
    struct books *books;
    const char *account;
    bool is_operators; /* Only quotas bind it, so that an operator can always get in. */
    uint32_t port;     /* It may change while no quota is held. */
    struct holdings held;
};

/* Sizes the commons by this process's limits. */
void ledger_init(struct ledger *ledger);

void ledger_set_terms(struct ledger *ledger, struct books *books, const struct terms *terms);
struct terms ledger_read_terms(struct ledger *ledger, const struct books *books);

/* On one port; or, with LIMIT_PORTS, the most that is held of each on any. */
void ledger_read_quotas(struct ledger *ledger, const struct books *books, uint32_t port,
                        uint64_t held[QUOTA_COUNT]);

/* Returns 0; or -ENOMEM, changing nothing, if some amount would grow past a limit. */
int stake_request(struct stake *stake, const struct holdings *wanted, struct reason *reason);

/* Records what is really held. */
void stake_settle(struct stake *stake, const struct holdings *held);

/* Waits until the account's budget has room for a verb, or `socket` is hung up. */
void stake_await_budget(struct stake *stake, int socket);

/* A verb that took so much of a core counts as several. */
void stake_spend_budget(struct stake *stake, uint64_t cpu_ns);
