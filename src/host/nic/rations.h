/*
 * Maximum rates: a tenant's, its account's and its traffic class's. A job that one of them holds
 * back waits in that limiter's own fair queue, by bytes. It is not taken out of the engine's, since
 * it must still complete requests and answer its peer. All of it runs on the engine's thread.
 */
#pragma once

#include "host/nic/timer.h"
#include "host/nic/turn.h"
#include "sched/bucket.h"

struct engine;

struct limiter {
    struct engine *engine;
    struct bucket bytes, messages;
    struct timer paid;
    struct fair_node waiting;
};

void limiter_init(struct limiter *limiter, struct engine *engine);

/* Zero is no limit. */
void limiter_set(struct limiter *limiter, uint64_t rate_bps, uint64_t messages_per_s);

static inline bool limiter_is_on(const struct limiter *limiter)
{
    return limiter->bytes.rate_bps || limiter->messages.rate_bps;
}

/* The limiters that are over one turn, innermost first. */
struct rations {
    uint32_t count;
    struct ration {
        struct limiter *limiter;
        struct portion *portion;
    } all[3];
    const struct ration *holder; /* The first that lets the job send nothing, or NULL. */
};

static inline void rations_add(struct rations *rations, struct limiter *limiter,
                               struct portion *portion)
{
    if (limiter_is_on(limiter))
        rations->all[rations->count++] = (struct ration){limiter, portion};
}

/* Cuts a turn that has been opened down to what they allow. */
void rations_restrict(struct rations *rations, const struct job *job, struct turn *turn);

/* Bills the turn, and queues the job if it was held back. */
void rations_settle(const struct rations *rations, struct job *job, const struct turn *turn,
                    enum job_outcome outcome);

/* Takes a job out of any limiter's queue. */
void rations_withdraw(struct job *job);
