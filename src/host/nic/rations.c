#include "host/nic/rations.h"

#include "host/nic/engine.h"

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
    struct claim *first = claim_first(&limiter->waiting);

    if (first && ready_ns(limiter) > engine->now_ns) {
        timer_set(&engine->lax_timers, &limiter->paid, ready_ns(limiter));
        return;
    }
    timer_cancel(&engine->lax_timers, &limiter->paid);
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
static const struct ration *find_holder(struct rations *rations, const struct job *job)
{
    const struct ration *holder = NULL;
    bool has_had_turn = false;

    for (struct ration *ration = rations->all + rations->count; ration-- > rations->all;) {
        struct limiter *limiter = ration->limiter;
        const struct claim *first = claim_first(&limiter->waiting);

        if (ready_ns(limiter) > limiter->engine->now_ns ||
            (first && first != &job->claim && !has_had_turn))
            holder = ration;
        has_had_turn |= job->limiter == limiter;
    }
    return holder;
}

void rations_restrict(struct rations *rations, const struct job *job, struct turn *turn)
{
    rations->holder = find_holder(rations, job);
    turn->is_rationed = rations->holder;
    for (uint32_t i = 0; i < rations->count; i++) {
        const struct limiter *limiter = rations->all[i].limiter;

        if (limiter->bytes.rate_bps)
            turn_limit_bytes(turn, quantum(&limiter->bytes));
        if (limiter->messages.rate_bps)
            turn->run_limit =
                min_u64(turn->run_limit, (quantum(&limiter->messages) + 1) * WORK_PER_REQUEST);
    }
}

void rations_withdraw(struct job *job)
{
    struct limiter *limiter = job->limiter;

    if (!limiter)
        return;
    portion_remove(job->portion, &job->claim);
    job->limiter = NULL;
    job->tenant->rationed_jobs--;
    call_next(limiter);
}

static void bill(const struct ration *ration, struct job *job, const struct turn *turn)
{
    struct limiter *limiter = ration->limiter;
    uint64_t size = turn->wire_bytes - turn->extra_bytes, now_ns = limiter->engine->now_ns;

    if (!size && !turn->requests)
        return;
    bucket_take_deep(&limiter->bytes, size, now_ns, DEPTH_NS);
    bucket_take_deep(&limiter->messages, turn->requests, now_ns, DEPTH_NS);
    /* The queue divides what is short. */
    portion_pay(ration->portion, job->limiter == limiter ? &job->claim : NULL,
                turn->requests * MESSAGE_COST_BYTES +
                    (limiter->bytes.ready_ns >= limiter->messages.ready_ns ? size : 0));
}

void rations_settle(const struct rations *rations, struct job *job, const struct turn *turn,
                    enum job_outcome outcome)
{
    bool keeps_place = false;

    for (const struct ration *each = rations->all; each < rations->all + rations->count; each++) {
        bill(each, job, turn);
        if (each->portion == job->portion)
            keeps_place = turn->was_rationed ? each == rations->holder : outcome != JOB_WAITS;
    }
    if (!keeps_place)
        rations_withdraw(job);
    if (turn->was_rationed) {
        job->tenant->rationed_jobs += !job->limiter;
        job->limiter = rations->holder->limiter;
        job->portion = rations->holder->portion;
        portion_add(job->portion, &job->claim);
    }
    for (uint32_t i = 0; i < rations->count; i++)
        call_next(rations->all[i].limiter);
}
