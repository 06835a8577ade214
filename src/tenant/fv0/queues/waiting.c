#include "tenant/fv0/queues/waiting.h"

#include "base/futex.h"
#include "base/yielding.h"
#include "tenant/common/process.h"
#include "tenant/fv0/queues/affinity.h"
#include "tenant/fv0/queues/qp.h"

/* The daemon counts contexts and not threads, so even with cores to spare a poller yields at times.
 */
#define POLLS_BETWEEN_YIELDS 2048
#define LONGEST_ROUND 32
#define OFFER_NS (20 * MICROSECOND)

/*
 * A backlogged sender naps for most of the least time that its backlog can take. Waking costs its
 * neighbours tens of microseconds, so few long naps are best. The margin rules out short ones.
 */
#define NAP_MARGIN_NS (300 * MICROSECOND)
#define LONGEST_NAP_NS (2 * MILLISECOND)

/* A held completion yields, then naps, and is given up on after the second plus its round trip. */
#define HOLD_YIELDING_NS (50 * MICROSECOND)
#define HOLD_LIMIT_NS (250 * MICROSECOND)
#define SLOWEST_BYTES_PER_NS 2
#define MISSES_FORGIVEN 2
#define MOST_MISSES 12

#define relaxed_load(atomic) atomic_load_explicit(atomic, memory_order_relaxed)
#define relaxed_store(atomic, value) atomic_store_explicit(atomic, value, memory_order_relaxed)

static bool is_crowded(const struct soft_context *context)
{
    return relaxed_load(&context->engine->crowded) && !process.always_spins;
}

static void keep_off_engine(const struct soft_context *context)
{
    affinity_avoid(relaxed_load(&context->engine->reserved_cpu));

    bool is_beside = sched_getcpu() == relaxed_load(&context->engine->current_cpu);
    if (unlikely(is_beside != relaxed_load(&context->page->polls_beside_engine)))
        relaxed_store(&context->page->polls_beside_engine, is_beside);
}

static _Thread_local struct yielding yielding;
_Thread_local bool waiting_has_found __attribute__((tls_model("initial-exec")));

void waiting_give_way(const struct soft_context *context)
{
    keep_off_engine(context);
    yielding_yield(&yielding);
}

/* A thread that has its core to itself yields only often enough to notice when that ends. */
static bool should_yield(const struct soft_context *context)
{
    static _Thread_local uint64_t offered_ns;

    if (yielding_core_is_shared(&yielding) || relaxed_load(&context->page->polls_beside_engine))
        return true;

    uint64_t now_ns = clock_now_ns();
    if (now_ns - offered_ns < OFFER_NS)
        return false;
    offered_ns = now_ns;
    return true;
}

/* The engine ends the nap early for `reasons`. `hold` may be NULL. */
static void nap(struct soft_context *context, uint32_t reasons, uint64_t duration_ns,
                const struct hold *hold)
{
    int saved_errno = errno;

    keep_off_engine(context);
    context->page->napping = reasons;
    /* Copies that a poll has left undone are in the hands of a thread that needs the core. */
    if (context_owes_copies(context))
        sched_yield();
    else if (!hold || *hold->writes_landed == hold->landed_at_post)
        futex_wait(&context->page->napping, reasons, duration_ns);
    relaxed_store(&context->page->napping, 0);
    errno = saved_errno;
}

static uint64_t transfer_ns(const struct soft_context *context, uint64_t size,
                            uint64_t bytes_per_ns)
{
    uint64_t link_rate_bps = context->description.link_rate_bps;

    return max_u64(size / bytes_per_ns,
                   link_rate_bps ? 8.0 * SECOND * (double)size / (double)link_rate_bps : 0);
}

static void wait_for_answer(struct soft_cq *cq)
{
    spin_lock(&cq->lock);
    struct hold hold = cq->hold;
    spin_unlock(&cq->lock);

    if (hold.held_ns < HOLD_YIELDING_NS)
        waiting_give_way(cq->context);
    else
        nap(cq->context, NAP_UNTIL_WORK | NAP_UNTIL_WRITE, HOLD_LIMIT_NS - HOLD_YIELDING_NS, &hold);
}

/*
 * A program may poll several CQs in a loop, as UCX does, and has nothing to do only once it has
 * been round them all. So one of them stands for the round, and so does any that is polled twice
 * running.
 */
static bool ends_round(const struct soft_cq *cq)
{
    static _Thread_local struct {
        const struct soft_cq *chosen, *latest;
        uint32_t polls;
    } round;
    bool ends = cq == round.chosen || cq == round.latest || ++round.polls == LONGEST_ROUND;

    round.latest = cq;
    if (ends) {
        round.chosen = cq;
        round.polls = 0;
    }
    return ends;
}

void waiting_after_empty_poll(struct soft_cq *cq, uint64_t backlog_bytes)
{
    struct soft_context *context = cq->context;

    if (unlikely(!relaxed_load(&context->has_spun)) && !relaxed_load(&cq->memory.page->armed))
        relaxed_store(&context->has_spun, true);
    if (relaxed_load(&cq->is_holding)) {
        wait_for_answer(cq);
        return;
    }
    if (!is_crowded(context)) {
        uint32_t polls = relaxed_load(&cq->empty_polls) + 1;

        relaxed_store(&cq->empty_polls, polls);
        if (polls % POLLS_BETWEEN_YIELDS == 0 && !process.always_spins)
            waiting_give_way(context);
        return;
    }
    if (!ends_round(cq))
        return;
    /* The program has yet to act on what another CQ gave it in this round. */
    if (waiting_has_found) {
        waiting_has_found = false;
        return;
    }
    /* With a channel, the program has its own way to sleep, and this poll is its last look. */
    uint64_t drain_ns = backlog_bytes && !cq->program_sleeps
                            ? transfer_ns(context, backlog_bytes, context->engine->bytes_per_ns)
                            : 0;
    relaxed_store(&context->poller_waits, true);
    if (drain_ns > NAP_MARGIN_NS)
        nap(context, NAP_UNTIL_WORK, min_u64((drain_ns - NAP_MARGIN_NS) * 3 / 4, LONGEST_NAP_NS),
            NULL);
    else if (should_yield(context))
        waiting_give_way(context);
    relaxed_store(&context->poller_waits, false);
}

void waiting_note_send_completion(struct soft_qp *qp, const struct cqe *entry)
{
    uint32_t behind = relaxed_load(&qp->send.posted) - entry->wqe_index - 1;
    uint64_t size = min_u64(entry->size, relaxed_load(&qp->habits.last_size));

    /* The next completion is due after one of them, and must not be slept through alone. */
    relaxed_store(&qp->send.cq->backlog_bytes, behind > 1 ? (behind - 1) * size : 0);
    relaxed_store(&qp->send.cq->empty_polls, 0);
}

void waiting_note_post(struct soft_qp *qp, uint32_t index, int64_t size)
{
    const struct send_wqe *wqe = ring_entry(&qp->send.ring, index);
    struct qp_habits *habits = &qp->habits;
    bool expects_answer = false;

    relaxed_store(&habits->last_size, size > 0 ? size : 0);
    if (index == relaxed_load(&qp->send.completed) && wqe->opcode == IBV_WR_RDMA_WRITE &&
        (wqe->flags & IBV_SEND_SIGNALED) && !qp->send.cq->program_sleeps &&
        is_crowded(qp->context)) {
        uint32_t landed = relaxed_load(&qp->page->writes_landed);
        uint32_t respite = relaxed_load(&habits->respite);
        bool was_answered = landed != relaxed_load(&habits->landed_at_post);

        relaxed_store(&habits->landed_at_post, landed);
        if (was_answered && respite)
            relaxed_store(&habits->respite, respite - 1);
        /* A thread that has polled while it waited for that answer needs no help. */
        expects_answer = was_answered && !respite && waiting_has_found;
    }
    relaxed_store(&habits->expects_answer, expects_answer);
}

/* A program that keeps missing pays for ever fewer holds. */
static void end_hold(struct qp_habits *habits, bool was_answered)
{
    relaxed_store(&habits->expects_answer, false);
    habits->held_since_ns = 0;
    habits->misses = was_answered ? 0 : min_u64(habits->misses + 1, MOST_MISSES);
    if (habits->misses > MISSES_FORGIVEN)
        relaxed_store(&habits->respite, UINT32_C(1) << habits->misses);
}

bool waiting_holds_back(struct soft_qp *qp, const struct cqe *entry)
{
    struct qp_habits *habits = &qp->habits;
    uint32_t landed_at_post = relaxed_load(&habits->landed_at_post);

    if (entry->opcode != IBV_WC_RDMA_WRITE || entry->status != IBV_WC_SUCCESS)
        return false;
    if (atomic_load_explicit(&qp->page->writes_landed, memory_order_acquire) != landed_at_post) {
        /* The program is about to spin, and would leave a staged answer to a sleeping thread. */
        copier_catch_up(qp->context);
        end_hold(habits, true);
        return false;
    }

    uint64_t now_ns = clock_now_ns();
    if (!habits->held_since_ns)
        habits->held_since_ns = now_ns;

    uint64_t held_ns = now_ns - habits->held_since_ns;
    if (held_ns > HOLD_LIMIT_NS &&
        held_ns > HOLD_LIMIT_NS + transfer_ns(qp->context, entry->size, SLOWEST_BYTES_PER_NS)) {
        end_hold(habits, false);
        return false;
    }
    qp->send.cq->hold = (struct hold){&qp->page->writes_landed, landed_at_post, held_ns};
    return true;
}
