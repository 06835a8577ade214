#include "host/nic/port/rate_limits.h"

#include "host/nic/port/port.h"

/*
 * A turn may move what the rate allows in this time, which bounds the debt that one turn can
 * create.
 */
#define LIMITED_TURN_NS (50 * MICROSECOND)
/*
 * The buckets' depth. A tenant or an engine that is descheduled for this long still reaches the
 * rate.
 */
#define DEPTH_NS (10 * MILLISECOND)
/* In a limiter's queue, a message counts as this much more than its bytes. */
#define MESSAGE_COST_BYTES 64

static uint64_t ready_ns(const struct rate_limiter *limiter)
{
    return max_u64(limiter->bytes.ready_ns, limiter->messages.ready_ns);
}

/* Wakes the first waiting job, or sets the timer if the limiter is in debt. */
static void wake_next(struct rate_limiter *limiter)
{
    struct engine *engine = limiter->engine;
    struct waiter *first = wait_queue_first(&limiter->waiting);

    if (first && ready_ns(limiter) > engine->now_ns) {
        timer_set(&engine->deferrable_timers, &limiter->refill_timer, ready_ns(limiter));
        return;
    }
    timer_cancel(&engine->deferrable_timers, &limiter->refill_timer);
    if (first)
        job_resume(first->job);
}

static void on_refill(struct timer *refill_timer)
{
    wake_next(container_of(refill_timer, struct rate_limiter, refill_timer));
}

void rate_limiter_init(struct rate_limiter *limiter, struct engine *engine)
{
    *limiter = (struct rate_limiter){.engine = engine, .refill_timer.fire = on_refill};
    fair_init(&limiter->waiting, NULL, 1);
}

void rate_limiter_set(struct rate_limiter *limiter, uint64_t rate_bps, uint64_t messages_per_s)
{
    bucket_set_rate(&limiter->bytes, rate_bps, limiter->engine->now_ns);
    bucket_set_rate(&limiter->messages, bucket_rate_of(messages_per_s), limiter->engine->now_ns);
    wake_next(limiter);
}

static uint64_t depth_ns(const struct rate_limiter *limiter)
{
    return DEPTH_NS + limiter->port_wait_ns;
}

/* In bytes, or in messages: a bucket counts each message as one byte. */
static uint64_t amount_per_turn(const struct rate_limiter *limiter, const struct bucket *bucket,
                                bool spends_credit)
{
    uint64_t now_ns = limiter->engine->now_ns;
    uint64_t credit_ns = spends_credit ? now_ns - min_u64(now_ns, bucket->ready_ns) : 0;

    return (double)bucket->rate_bps *
           (double)(LIMITED_TURN_NS + min_u64(credit_ns, depth_ns(limiter))) / (8.0 * SECOND);
}

/*
 * Returns the innermost limit that is in debt or has another job at the head of its queue. A job
 * that waits at an outer limiter has already passed the inner queues, and does not wait in them
 * again.
 */
static const struct rate_limit *find_blocker(struct rate_limits *limits, const struct job *job)
{
    const struct rate_limit *blocker = NULL;
    bool waits_at_outer = false;

    for (struct rate_limit *limit = limits->all + limits->count; limit-- > limits->all;) {
        struct rate_limiter *limiter = limit->limiter;
        const struct waiter *first = wait_queue_first(&limiter->waiting);

        if (ready_ns(limiter) > limiter->engine->now_ns ||
            (first && first != &job->waiter && !waits_at_outer))
            blocker = limit;
        waits_at_outer |= job->limiter == limiter;
    }
    return blocker;
}

void rate_limits_restrict(struct rate_limits *limits, const struct job *job, struct turn *turn)
{
    bool is_round_robin = !port_is_isolated(job->tenant->port);

    limits->blocker = find_blocker(limits, job);
    turn->is_throttled = limits->blocker;
    for (uint32_t i = 0; i < limits->count; i++) {
        struct rate_limiter *limiter = limits->all[i].limiter;

        if (is_round_robin && job->queued_ns)
            limiter->port_wait_ns = limiter->engine->now_ns - job->queued_ns;
        if (limiter->bytes.rate_bps)
            turn_limit_bytes(turn, amount_per_turn(limiter, &limiter->bytes, is_round_robin));
        if (limiter->messages.rate_bps)
            turn->new_request_limit =
                min_u64(turn->new_request_limit,
                        (amount_per_turn(limiter, &limiter->messages, is_round_robin) + 1) *
                            WORK_PER_REQUEST);
    }
}

void rate_limits_dequeue(struct job *job)
{
    struct rate_limiter *limiter = job->limiter;

    if (!limiter)
        return;
    wait_queue_remove(job->wait_queue, &job->waiter);
    job->limiter = NULL;
    job->tenant->throttled_jobs--;
    wake_next(limiter);
}

static void charge(const struct rate_limit *limit, struct job *job, const struct turn *turn)
{
    struct rate_limiter *limiter = limit->limiter;
    uint64_t size = turn->wire_bytes - turn->unmetered_bytes, now_ns = limiter->engine->now_ns;

    if (!size && !turn->requests)
        return;
    bucket_take_deep(&limiter->bytes, size, now_ns, depth_ns(limiter));
    bucket_take_deep(&limiter->messages, turn->requests, now_ns, depth_ns(limiter));
    /* The fair queue divides what is scarce, so it counts bytes only if the byte rate is the
     * tighter limit. */
    wait_queue_charge(limit->wait_queue, job->limiter == limiter ? &job->waiter : NULL,
                      turn->requests * MESSAGE_COST_BYTES +
                          (limiter->bytes.ready_ns >= limiter->messages.ready_ns ? size : 0));
}

void rate_limits_charge(const struct rate_limits *limits, struct job *job, const struct turn *turn,
                        enum job_outcome outcome)
{
    bool goes_on =
        port_is_isolated(job->tenant->port) ? outcome != JOB_SLEEPS : outcome == JOB_MID_MESSAGE;
    /* A queued job keeps its place if the same limiter blocked it again, or if it sent and goes on.
     */
    bool keeps_place = false;

    for (const struct rate_limit *each = limits->all; each < limits->all + limits->count; each++) {
        charge(each, job, turn);
        if (each->wait_queue == job->wait_queue)
            keeps_place = turn->held_work_back ? each == limits->blocker : goes_on;
    }
    if (!keeps_place)
        rate_limits_dequeue(job);
    if (turn->held_work_back) {
        job->tenant->throttled_jobs += !job->limiter;
        job->limiter = limits->blocker->limiter;
        job->wait_queue = limits->blocker->wait_queue;
        wait_queue_add(job->wait_queue, &job->waiter);
    }
    for (uint32_t i = 0; i < limits->count; i++)
        wake_next(limits->all[i].limiter);
}
