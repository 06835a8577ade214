/*
 * Maximum rates: a tenant's, its account's and its traffic class's. A throttled job waits in the
 * fair queue of the limiter that throttles it, and that queue divides the rate by weight. The job
 * can still be woken for turns, because it must complete requests and answer its peer, but it sends
 * nothing new in those turns.
 *
 * A maximum must not leave a tenant less than both the maximum and what the tenant would get
 * without it. Under `engine` the fair queue sees to that. In the other modes the port serves QPs
 * round-robin, a whole message each, so a QP can wait many milliseconds for one turn. Three rules
 * then apply:
 *
 *   - A job that a limiter stops keeps the turn that it has waited for, and resumes before all
 * other jobs once the limiter allows. At the end of its turn it leaves the limiter's queue.
 *   - The buckets keep the credit that accrues while a job waits for the port.
 *   - One turn may spend all of that credit.
 *
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/engine/timer.h"
#include "host/nic/engine/turn.h"
#include "host/nic/port/job.h"
#include "sched/bucket.h"

struct engine;

struct rate_limiter {
    struct engine *engine;
    struct bucket bytes, messages; /* Token buckets. */
    struct timer refill_timer;     /* Fires when both buckets are out of debt. */
    uint64_t port_wait_ns;         /* How long the latest job waited for a round-robin port. */
    struct fair_node waiting;      /* The root of the fair queue of throttled jobs. */
};

void rate_limiter_init(struct rate_limiter *limiter, struct engine *engine);

/* A rate of zero means no limit. */
void rate_limiter_set(struct rate_limiter *limiter, uint64_t rate_bps, uint64_t messages_per_s);

static inline bool rate_limiter_is_on(const struct rate_limiter *limiter)
{
    return limiter->bytes.rate_bps || limiter->messages.rate_bps;
}

/* The limiters that apply to one turn, innermost first: the tenant's, the account's and the traffic
 * class's. */
struct rate_limits {
    uint32_t count;
    struct rate_limit {
        struct rate_limiter *limiter;
        struct wait_queue *wait_queue; /* The tenant's leaf in the limiter's fair queue. */
    } all[3];
    const struct rate_limit *blocker; /* The innermost limit that blocks the job, or NULL. */
};

static inline void rate_limits_add(struct rate_limits *limits, struct rate_limiter *limiter,
                                   struct wait_queue *wait_queue)
{
    if (rate_limiter_is_on(limiter))
        limits->all[limits->count++] = (struct rate_limit){limiter, wait_queue};
}

/*
 * Marks a turn as throttled if a limiter blocks the job, and shortens the turn to suit the rates.
 */
void rate_limits_restrict(struct rate_limits *limits, const struct job *job, struct turn *turn);

/* Charges the turn to each limiter, and queues the job if the job was throttled. */
void rate_limits_charge(const struct rate_limits *limits, struct job *job, const struct turn *turn,
                        enum job_outcome outcome);

/* Takes a job out of any limiter's queue. */
void rate_limits_dequeue(struct job *job);
