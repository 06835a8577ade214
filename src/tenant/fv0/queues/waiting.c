/*
 * An empty poll can yield or nap. But a program that spins on memory, as ib_write_lat does, makes
 * no call in which to yield, and so keeps its peer off the core. Its last call is the poll for its
 * own WRITE's completion. So that completion is deferred: the program keeps polling, and those
 * polls yield, until the reply has landed or a time limit passes.
 */
#include "tenant/fv0/queues/waiting.h"

#include "base/os/futex.h"
#include "base/os/yielding.h"
#include "tenant/common/process.h"
#include "tenant/fv0/queues/affinity.h"
#include "tenant/fv0/queues/qp.h"

/*
 * The daemon detects a shortage of cores by counting contexts, so it misses a context with many
 * threads. A poller therefore yields now and then even when cores seem plentiful.
 */
#define POLLS_BETWEEN_YIELDS 2048
#define MAX_ROUND 32
#define YIELD_INTERVAL_NS (20 * MICROSECOND)

/*
 * A sender with a backlog naps for most of the shortest time in which the backlog can drain. Each
 * wake-up costs other threads tens of microseconds, so a backlog that can drain within the margin
 * gets no nap.
 */
#define NAP_MARGIN_NS (300 * MICROSECOND)
#define MAX_NAP_NS (2 * MILLISECOND)

/*
 * While a completion is deferred, polls yield for DEFER_YIELDING_NS and then nap. The deferral ends
 * after DEFER_LIMIT_NS plus an allowance for transferring the message.
 */
#define DEFER_YIELDING_NS (50 * MICROSECOND)
#define DEFER_LIMIT_NS (250 * MICROSECOND)
#define SLOWEST_BYTES_PER_NS 2
#define MISSES_BEFORE_BACKOFF 2
#define MAX_MISSES 12

#define relaxed_load(atomic) atomic_load_explicit(atomic, memory_order_relaxed)
#define relaxed_store(atomic, value) atomic_store_explicit(atomic, value, memory_order_relaxed)

static bool is_crowded(const struct soft_context *context)
{
    return relaxed_load(&context->engine->is_oversubscribed) && !process.always_spins;
}

static void avoid_engine_cpu(const struct soft_context *context)
{
    affinity_avoid(relaxed_load(&context->engine->reserved_cpu));

    bool is_beside = sched_getcpu() == relaxed_load(&context->engine->current_cpu);
    if (unlikely(is_beside != relaxed_load(&context->page->polls_beside_engine)))
        relaxed_store(&context->page->polls_beside_engine, is_beside);
}

static _Thread_local struct yielding yielding;
_Thread_local bool waiting_got_completions __attribute__((tls_model("initial-exec")));

void waiting_yield(const struct soft_context *context)
{
    avoid_engine_cpu(context);
    yielding_yield(&yielding);
}

/* A thread that has a core to itself yields only often enough to notice a newcomer. */
static bool should_yield(const struct soft_context *context)
{
    static _Thread_local uint64_t yielded_ns;

    if (yielding_core_is_shared(&yielding) || relaxed_load(&context->page->polls_beside_engine))
        return true;

    uint64_t now_ns = clock_now_ns();
    if (now_ns - yielded_ns < YIELD_INTERVAL_NS)
        return false;
    yielded_ns = now_ns;
    return true;
}

/* Sleeps on a futex, which the engine wakes early for any of `reasons`. `deferred` may be NULL. */
static void nap(struct soft_context *context, uint32_t reasons, uint64_t duration_ns,
                const struct deferred_cqe *deferred)
{
    int saved_errno = errno;

    avoid_engine_cpu(context);
    context->page->poller_sleep = reasons;
    /* If bounce requests remain after a poll, another thread is executing them: let it run. */
    if (staging_is_pending(context))
        sched_yield();
    else if (!deferred || *deferred->writes_landed == deferred->landed_at_post)
        futex_wait(&context->page->poller_sleep, reasons, duration_ns);
    relaxed_store(&context->page->poller_sleep, 0);
    errno = saved_errno;
}

/* How long `size` bytes take at the given copy speed, or at the link's rate if that is lower. */
static uint64_t transfer_ns(const struct soft_context *context, uint64_t size,
                            uint64_t bytes_per_ns)
{
    uint64_t link_rate_bps = context->description.link_rate_bps;

    return max_u64(size / bytes_per_ns,
                   link_rate_bps ? 8.0 * SECOND * (double)size / (double)link_rate_bps : 0);
}

static void wait_for_reply(struct soft_cq *cq)
{
    spin_lock(&cq->lock);
    struct deferred_cqe deferred = cq->deferred;
    spin_unlock(&cq->lock);

    if (deferred.deferred_ns < DEFER_YIELDING_NS)
        waiting_yield(cq->context);
    else
        nap(cq->context, WAKE_ON_WORK | WAKE_ON_WRITE, DEFER_LIMIT_NS - DEFER_YIELDING_NS,
            &deferred);
}

/*
 * A program may poll several CQs in a loop, as UCX does, and is idle only after a whole round of
 * empty polls. A round ends at the CQ that ended the last round, at a CQ that is polled twice in a
 * row, or after MAX_ROUND polls.
 */
static bool ends_round(const struct soft_cq *cq)
{
    static _Thread_local struct {
        const struct soft_cq *chosen, *latest;
        uint32_t polls;
    } round;
    bool ends = cq == round.chosen || cq == round.latest || ++round.polls == MAX_ROUND;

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

    if (unlikely(!relaxed_load(&context->has_busy_polled)) &&
        !relaxed_load(&cq->memory.page->armed))
        relaxed_store(&context->has_busy_polled, true);
    if (relaxed_load(&cq->is_deferring)) {
        wait_for_reply(cq);
        return;
    }
    if (!is_crowded(context)) {
        uint32_t polls = relaxed_load(&cq->empty_polls) + 1;

        relaxed_store(&cq->empty_polls, polls);
        if (polls % POLLS_BETWEEN_YIELDS == 0 && !process.always_spins)
            waiting_yield(context);
        return;
    }
    if (!ends_round(cq))
        return;
    /* The program has yet to act on what another CQ gave it in this round. */
    if (waiting_got_completions) {
        waiting_got_completions = false;
        return;
    }
    /* A program with a completion channel blocks on the channel, so do not nap before it does. */
    uint64_t drain_ns = backlog_bytes && !cq->has_channel
                            ? transfer_ns(context, backlog_bytes, context->engine->bytes_per_ns)
                            : 0;
    relaxed_store(&context->poller_is_waiting, true);
    if (drain_ns > NAP_MARGIN_NS)
        nap(context, WAKE_ON_WORK, min_u64((drain_ns - NAP_MARGIN_NS) * 3 / 4, MAX_NAP_NS), NULL);
    else if (should_yield(context))
        waiting_yield(context);
    relaxed_store(&context->poller_is_waiting, false);
}

void waiting_note_send_completion(struct soft_qp *qp, const struct cqe *entry)
{
    uint32_t behind = relaxed_load(&qp->send.posted) - entry->wqe_index - 1;
    uint64_t size = min_u64(entry->size, relaxed_load(&qp->pingpong.last_size));

    /* Leave one request out, so that the nap ends while the send queue still has work. */
    relaxed_store(&qp->send.cq->backlog_bytes, behind > 1 ? (behind - 1) * size : 0);
    relaxed_store(&qp->send.cq->empty_polls, 0);
}

void waiting_note_post(struct soft_qp *qp, uint32_t index, int64_t size)
{
    const struct send_wqe *wqe = ring_entry(&qp->send.ring, index);
    struct pingpong_detector *pingpong = &qp->pingpong;
    bool expects_reply = false;

    relaxed_store(&pingpong->last_size, size > 0 ? size : 0);
    if (index == relaxed_load(&qp->send.completed) && wqe->opcode == IBV_WR_RDMA_WRITE &&
        (wqe->flags & IBV_SEND_SIGNALED) && !qp->send.cq->has_channel && is_crowded(qp->context)) {
        uint32_t landed = relaxed_load(&qp->page->writes_landed);
        uint32_t backoff = relaxed_load(&pingpong->backoff);
        bool got_reply = landed != relaxed_load(&pingpong->landed_at_post);

        relaxed_store(&pingpong->landed_at_post, landed);
        if (got_reply && backoff)
            relaxed_store(&pingpong->backoff, backoff - 1);
        /*
         * A thread that has polled an empty CQ since its last completion waits by polling, and
         * yields there. Only a thread that waits on memory needs the deferral.
         */
        expects_reply = got_reply && !backoff && waiting_got_completions;
    }
    relaxed_store(&pingpong->expects_reply, expects_reply);
}

/* If deferrals keep timing out, back off exponentially. */
static void end_deferral(struct pingpong_detector *pingpong, bool got_reply)
{
    relaxed_store(&pingpong->expects_reply, false);
    pingpong->deferred_since_ns = 0;
    pingpong->misses = got_reply ? 0 : min_u64(pingpong->misses + 1, MAX_MISSES);
    if (pingpong->misses > MISSES_BEFORE_BACKOFF)
        relaxed_store(&pingpong->backoff, UINT32_C(1) << pingpong->misses);
}

bool waiting_defers(struct soft_qp *qp, const struct cqe *entry)
{
    struct pingpong_detector *pingpong = &qp->pingpong;
    uint32_t landed_at_post = relaxed_load(&pingpong->landed_at_post);

    if (entry->opcode != IBV_WC_RDMA_WRITE || entry->status != IBV_WC_SUCCESS)
        return false;
    if (atomic_load_explicit(&qp->page->writes_landed, memory_order_acquire) != landed_at_post) {
        /*
         * The reply may be staged. Place it now, or the program would spin until the context thread
         * woke.
         */
        staging_drain(qp->context);
        end_deferral(pingpong, true);
        return false;
    }

    uint64_t now_ns = clock_now_ns();
    if (!pingpong->deferred_since_ns)
        pingpong->deferred_since_ns = now_ns;

    uint64_t deferred_ns = now_ns - pingpong->deferred_since_ns;
    if (deferred_ns > DEFER_LIMIT_NS &&
        deferred_ns >
            DEFER_LIMIT_NS + transfer_ns(qp->context, entry->size, SLOWEST_BYTES_PER_NS)) {
        end_deferral(pingpong, false);
        return false;
    }
    qp->send.cq->deferred =
        (struct deferred_cqe){&qp->page->writes_landed, landed_at_post, deferred_ns};
    return true;
}
