#include "host/nic/port/rate_limits.h"

#include "host/nic/port/port.h"

/* A turn moves what the rate allows in this time, which is also how long it holds up the next. */
#define QUANTUM_NS (50 * MICROSECOND)
/* A tenant or an engine that loses its core for this long still reaches the rate. */
#define DEPTH_NS (10 * MILLISECOND)
/* In a limiter's queue, a message counts as this much more than its bytes. */
#define MESSAGE_COST_BYTES 64

static uint64_t ready_ns(const struct limiter *limiter)
{
    return max_u64(limiter->bytes.ready_ns, limiter->messages.ready_ns);
}

static void call_next(struct limiter *limiter)
{
    struct engine *engine = limiter->engine;
    struct waiter *first = wait_queue_first(&limiter->waiting);

    if (first && ready_ns(limiter) > engine->now_ns) {
        timer_set(&engine->deferrable_timers, &limiter->paid, ready_ns(limiter));
        return;
    }
    timer_cancel(&engine->deferrable_timers, &limiter->paid);
    if (first)
        job_wake(first->job);
}

static void end_debt(struct timer *paid)
{
    call_next(container_of(paid, struct limiter, paid));
}

void limiter_init(struct limiter *limiter, struct engine *engine)
{
    *limiter = (struct limiter){.engine = engine, .paid.fire = end_debt};
    fair_init(&limiter->waiting, NULL, 1);
}

void limiter_set(struct limiter *limiter, uint64_t rate_bps, uint64_t messages_per_s)
{
    bucket_set_rate(&limiter->bytes, rate_bps, limiter->engine->now_ns);
    bucket_set_rate(&limiter->messages, bucket_rate_of(messages_per_s), limiter->engine->now_ns);
    call_next(limiter);
}

static uint64_t quantum(const struct bucket *bucket)
{
    return bucket->rate_bps / (8 * SECOND / QUANTUM_NS);
}

/* A job that waits at an outer limiter has had its turn at the inner ones. */
static const struct rate_limit *find_holder(struct rate_limits *limits, const struct job *job)
{
    const struct rate_limit *holder = NULL;
    bool has_had_turn = false;

    for (struct rate_limit *limit = limits->all + limits->count; limit-- > limits->all;) {
        struct limiter *limiter = limit->limiter;
        const struct waiter *first = wait_queue_first(&limiter->waiting);

        if (ready_ns(limiter) > limiter->engine->now_ns ||
            (first && first != &job->waiter && !has_had_turn))
            holder = limit;
        has_had_turn |= job->limiter == limiter;
    }
    return holder;
}

void rate_limits_restrict(struct rate_limits *limits, const struct job *job, struct turn *turn)
{
    limits->holder = find_holder(limits, job);
    turn->is_throttled = limits->holder;
    for (uint32_t i = 0; i < limits->count; i++) {
        const struct limiter *limiter = limits->all[i].limiter;

        if (limiter->bytes.rate_bps)
            turn_limit_bytes(turn, quantum(&limiter->bytes));
        if (limiter->messages.rate_bps)
            turn->run_limit =
                min_u64(turn->run_limit, (quantum(&limiter->messages) + 1) * WORK_PER_REQUEST);
    }
}

void rate_limits_withdraw(struct job *job)
{
    struct limiter *limiter = job->limiter;

    if (!limiter)
        return;
    wait_queue_remove(job->wait_queue, &job->waiter);
    job->limiter = NULL;
    job->tenant->throttled_jobs--;
    call_next(limiter);
}

static void bill(const struct rate_limit *limit, struct job *job, const struct turn *turn)
{
    struct limiter *limiter = limit->limiter;
    uint64_t size = turn->wire_bytes - turn->extra_bytes, now_ns = limiter->engine->now_ns;

    if (!size && !turn->requests)
        return;
    bucket_take_deep(&limiter->bytes, size, now_ns, DEPTH_NS);
    bucket_take_deep(&limiter->messages, turn->requests, now_ns, DEPTH_NS);
    /* Charge bytes only if bytes, and not messages, are what the limiter is short of. */
    wait_queue_charge(limit->wait_queue, job->limiter == limiter ? &job->waiter : NULL,
                      turn->requests * MESSAGE_COST_BYTES +
                          (limiter->bytes.ready_ns >= limiter->messages.ready_ns ? size : 0));
}

void rate_limits_settle(const struct rate_limits *limits, struct job *job, const struct turn *turn,
                        enum job_outcome outcome)
{
    bool keeps_place = false;

    for (const struct rate_limit *each = limits->all; each < limits->all + limits->count; each++) {
        bill(each, job, turn);
        if (each->wait_queue == job->wait_queue)
            keeps_place = turn->was_throttled ? each == limits->holder : outcome != JOB_WAITS;
    }
    if (!keeps_place)
        rate_limits_withdraw(job);
    if (turn->was_throttled) {
        job->tenant->throttled_jobs += !job->limiter;
        job->limiter = limits->holder->limiter;
        job->wait_queue = limits->holder->wait_queue;
        wait_queue_add(job->wait_queue, &job->waiter);
    }
    for (uint32_t i = 0; i < limits->count; i++)
        call_next(limits->all[i].limiter);
}
