#include "host/nic/transport/doorbell.h"

#include "host/nic/verbs/qp.h"

static void handle_doorbell(struct context *context, uint32_t doorbell)
{
    struct qp *qp = table_get(&context->qps, doorbell);

    context->engine->turn.work += WORK_PER_REQUEST;
    if (qp)
        job_wake(&qp->job);
    else if (doorbell == DOORBELL_BOUNCE_RING)
        staging_reap(&context->memory.staging);
}

static void handle_word(struct context *context, uint32_t index)
{
    _Atomic uint64_t *word = &context->page->doorbells[index];

    if (!atomic_load_explicit(word, memory_order_relaxed))
        return;
    for (uint64_t rung = atomic_exchange(word, 0); rung; rung &= rung - 1)
        handle_doorbell(context, index * 64 + __builtin_ctzll(rung));
}

enum job_outcome doorbell_run(struct job *job)
{
    struct context *context = container_of(job, struct context, doorbell_job);
    struct turn *turn = &context->engine->turn;

    if (!context->rung_groups)
        context->rung_groups = atomic_exchange(&context->page->doorbell_groups, 0);
    while (context->rung_groups) {
        uint32_t group = __builtin_ctzll(context->rung_groups);

        if (!turn_may_continue(turn))
            return JOB_HAS_MORE;
        handle_word(context, group * DOORBELL_GROUP_WORDS + context->next_word);
        turn->work += CACHE_LINE;
        if (++context->next_word == DOORBELL_GROUP_WORDS) {
            context->next_word = 0;
            context->rung_groups &= context->rung_groups - 1;
        }
    }
    return JOB_SLEEPS;
}
