/*
 * The requester keeps no queue of its own. Its state is a few free-running indices into the
 * tenant's send queue, and a checked copy of the current request. Within this host, and on UC and
 * UD, two indices are enough:
 *
 *     completed                            executed
 *         |-- executed, writes not landed --|-- current request --|-- posted --
 *
 * `executed` is the current request, of which `offset` bytes have been sent. Usually `completed`
 * equals `executed`, and a request completes as soon as it ends. `completed` lags only while staged
 * writes are outstanding. An error in the current request is kept in `failure` until `completed`
 * catches up, so that completions stay in order.
 *
 * RC to another host must also wait for ACKs, and adds three indices:
 *
 *     completed          acked           executed          sent
 *         |-- to complete --|-- in flight --|-- to resend --|-- never sent whole --
 *
 * Without loss, `executed` equals `sent`. After a loss, requester_seek() moves `executed` back to
 * `acked`, and the same loop loads the WQEs from the ring again and rereads their payloads. This is
 * safe because a program may not reuse a WQE or its buffers before the completion, so no payload is
 * kept for retransmission. wire/wire_requester.c decides when to rewind.
 *
 * `sent` and `started` never move back, and keep a request from having an effect twice. A bind or
 * another local operation before `sent` is skipped. A request before `started`, which is `sent` or
 * `sent + 1`, is not counted, rate-limited or given an injected fault again.
 */
#include "host/nic/transport/requester.h"

#include "host/nic/transport/loopback.h"
#include "host/nic/transport/responder.h"
#include "host/nic/transport/slow_path.h"
#include "host/nic/transport/timing_model.h"
#include "host/nic/transport/wqe_burst.h"
#include "roce/sender.h"

/* The wait of a datagram that finds no bounce buffer doubles at most this many times. */
#define NO_BUFFER_DOUBLINGS 7
#define RNR_WAITS_PER_DOUBLING 8
#define LONGEST_RNR_WAIT_NS (5 * MILLISECOND)
/* Further completions wait for a turn, so that the tenant pays for them. */
#define MOST_TIMER_COMPLETIONS 64

static void on_backoff_timer(struct timer *backoff_timer)
{
    job_wake(&container_of(backoff_timer, struct qp, requester.backoff_timer)->job);
}

static void on_pause_timer(struct timer *pause_timer)
{
    job_wake(&container_of(pause_timer, struct qp, requester.pause_timer)->job);
}

void requester_seek(struct qp *qp, uint32_t offset, uint32_t first_psn, enum ibv_wc_status failure)
{
    struct requester *requester = &qp->requester;

    dma_queue_drop_fetches(&requester->dma);
    requester->executed = requester->acked;
    requester->offset = offset;
    requester->message.psn = first_psn;
    requester->has_current = false;
    requester->failure = failure;
}

static void complete(struct qp *qp, const struct send_work *work, enum ibv_wc_status status)
{
    uint32_t index = qp->requester.completed++;

    if (status == IBV_WC_SUCCESS && !(work->wqe.flags & IBV_SEND_SIGNALED))
        return;

    struct cqe completion = {
        .qp_handle = qp->handle,
        .wr_id = work->wqe.wr_id,
        .wqe_index = index,
        .size = status == IBV_WC_SUCCESS ? work->size : 0,
        .status = status,
        .opcode = work->operation ? work->operation->completion : IBV_WC_SEND,
    };
    qp_complete(qp, qp->send_cq, &completion, false);
}

/*
 * Completes the oldest request, reading its WQE from the ring again. A tenant that has changed the
 * WQE corrupts only its own completion.
 */
static void complete_oldest(struct qp *qp, enum ibv_wc_status status)
{
    const struct send_wqe *shared = ring_entry(&qp->memory.send, qp->requester.completed);

    if (status == IBV_WC_SUCCESS && !(shared->flags & IBV_SEND_SIGNALED)) {
        qp->requester.completed++;
        return;
    }

    struct send_work work = {0};
    send_work_load(&work, &qp->memory, qp->requester.completed, &qp->attributes.cap);
    complete(qp, &work, status);
}

bool requester_flush_one(struct qp *qp)
{
    if (!ring_peek(&qp->memory.send, qp->requester.completed))
        return false;
    complete_oldest(qp, IBV_WC_WR_FLUSH_ERR);
    return true;
}

static void fail_oldest(struct qp *qp, enum ibv_wc_status status)
{
    /* Change the state first, so that a program that sees the completion finds the QP in error. */
    qp_fail(qp);
    complete_oldest(qp, status);
}

/* Reports a failed bounce request as the error that a real NIC would give for a failed DMA. */
static void fail_for_dma_error(struct qp *qp, struct qp *peer)
{
    enum dma_error error = qp->requester.dma.error;
    struct send_wqe wqe;

    copy_once(&wqe, ring_entry(&qp->memory.send, qp->requester.completed), sizeof(wqe));

    const struct operation *operation = operation_find(wqe.opcode);
    bool uses_rkey = operation && operation->remote_access;
    if (error == DMA_ERROR_REMOTE && peer)
        responder_refuse(peer, uses_rkey ? VERDICT_REMOTE_ACCESS : VERDICT_REMOTE_OPERATION);
    fail_oldest(qp, error == DMA_ERROR_LOCAL     ? IBV_WC_LOC_PROT_ERR
                    : error == DMA_ERROR_TIMEOUT ? IBV_WC_RETRY_EXC_ERR
                    : uses_rkey                  ? IBV_WC_REM_ACCESS_ERR
                                                 : IBV_WC_REM_OP_ERR);
}

/*
 * On UC, a DMA error at the peer only loses the message. Drop the fetches too, because a queue
 * records only its earliest error, which may hide a failed fetch.
 */
static void ignore_dma_error(struct requester *requester)
{
    requester->is_lost |= requester->completed == requester->executed;
    requester->dma.error = DMA_ERROR_NONE;
    dma_queue_drop_fetches(&requester->dma);
}

/*
 * Completes or fails the oldest request if its result is known. Returns false if the result is not
 * known yet.
 */
static bool retire_oldest(struct qp *qp, struct qp *peer)
{
    struct requester *requester = &qp->requester;
    const struct dma_queue *dma = &requester->dma;

    if (dma->error && !counter_before(requester->completed, dma->error_tag)) {
        if (qp_is_reliable(qp) || dma->error == DMA_ERROR_LOCAL)
            fail_for_dma_error(qp, peer);
        else
            ignore_dma_error(requester);
    } else if (requester->completed == requester->executed) {
        if (!requester->failure)
            return false;
        fail_oldest(qp, requester->failure);
    } else if (!(requester->awaits_acks && requester->completed == requester->acked) &&
               !(unlikely(requester->delays_completions) && !timing_model_may_complete(qp)) &&
               (list_is_empty(&dma->writes) ||
                dma_queue_oldest_tag(&dma->writes) != requester->completed)) {
        complete_oldest(qp, IBV_WC_SUCCESS);
    } else {
        return false;
    }
    return true;
}

/*
 * Completes the requests that have left the delay line. This needs no turn, because a completion
 * must not wait for the port a second time.
 */
static void on_model_timer(struct timer *timer)
{
    struct qp *qp = container_of(timer, struct qp, requester.model.timer);
    struct requester *requester = &qp->requester;
    struct engine *engine = qp->context->engine;
    uint32_t arrived = delay_line_advance(&requester->model.requests, engine->now_ns);
    uint32_t count = 0;

    /* The bytes of the last turn must not count toward the completions' timestamps. */
    engine->turn.wire_bytes = 0;
    delay_line_advance(&requester->model.responses, engine->now_ns);
    while (count < MOST_TIMER_COMPLETIONS && qp->state == IBV_QPS_RTS &&
           requester->completed != requester->executed && !requester->dma.error &&
           retire_oldest(qp, NULL))
        count++;
    if (qp->state != IBV_QPS_RTS)
        return;
    timing_model_set_timer(qp);
    if (count == MOST_TIMER_COMPLETIONS || requester->executed != arrived || requester->dma.error ||
        qp->drain != DRAIN_NONE)
        job_wake(&qp->job);
    else
        qp_watch_send_queue(qp, requester->model.requests.entered);
}

void requester_init(struct qp *qp)
{
    qp->requester = (struct requester){
        .backoff_timer.fire = on_backoff_timer,
        .pause_timer.fire = on_pause_timer,
        .model.timer.fire = on_model_timer,
        .delays_completions = qp_is_reliable(qp) && qp->context->tenant->port->model.delay_ns,
        .waiter.job = &qp->job};
    list_init(&qp->requester.waiter.link);
    mr_lookup_init(&qp->requester.lookup, qp->pd, qp->number);
    dma_queue_init(&qp->requester.dma, &qp->job, &qp->context->memory);
}

/* Restarts the current request from its first byte, after a wait. */
static void back_off(struct qp *qp, uint64_t wait_ns)
{
    struct engine *engine = qp->context->engine;

    qp->requester.offset = 0;
    dma_queue_drop_fetches(&qp->requester.dma);
    timer_set(&engine->timers, &qp->requester.backoff_timer, engine->now_ns + wait_ns);
}

static void wait_for_buffer(struct qp *qp)
{
    struct engine *engine = qp->context->engine;
    struct requester *requester = &qp->requester;

    timer_set(&engine->timers, &requester->backoff_timer,
              engine->now_ns + (NO_BUFFER_WAIT_NS << requester->rnr_waits));
    requester->rnr_waits += requester->rnr_waits < NO_BUFFER_DOUBLINGS;
}

/*
 * min_rnr_timer is only a lower bound. A request that retries without limit waits longer as its
 * retries go on, so that a peer that never posts a receive cannot keep the engine from sleeping.
 */
static uint64_t lengthen_rnr_wait(struct requester *requester, uint64_t least_ns)
{
    uint64_t wait_ns = least_ns << requester->rnr_waits / RNR_WAITS_PER_DOUBLING;

    requester->rnr_waits += wait_ns < LONGEST_RNR_WAIT_NS;
    return max_u64(min_u64(wait_ns, LONGEST_RNR_WAIT_NS), least_ns);
}

/* Schedules a retry of the current request, or records its error. */
static void handle_failure(struct qp *qp, const struct qp *peer, enum verdict verdict)
{
    static const enum ibv_wc_status statuses[] = {
        [VERDICT_LOCAL_OPERATION] = IBV_WC_LOC_QP_OP_ERR,
        [VERDICT_LOCAL_PROTECTION] = IBV_WC_LOC_PROT_ERR,
        [VERDICT_BAD_BIND] = IBV_WC_MW_BIND_ERR,
        [VERDICT_INVALID_REQUEST] = IBV_WC_REM_INV_REQ_ERR,
        [VERDICT_REMOTE_ACCESS] = IBV_WC_REM_ACCESS_ERR,
        [VERDICT_REMOTE_OPERATION] = IBV_WC_REM_OP_ERR,
    };
    struct requester *requester = &qp->requester;
    struct tenant_counters *counters = &qp->context->tenant->counters;

    if (verdict == VERDICT_NO_BUFFER) {
        wait_for_buffer(qp);
    } else if (verdict == VERDICT_NO_RESPONSE) {
        counters->timeouts++;
        if (requester->timeouts++ == qp->attributes.retry_cnt)
            requester->failure = IBV_WC_RETRY_EXC_ERR;
        back_off(qp, ack_timeout_ns(qp->attributes.timeout));
    } else if (verdict == VERDICT_RNR) {
        counters->rnr_waits++;
        if (qp->attributes.rnr_retry == RNR_RETRY_FOREVER)
            back_off(qp, lengthen_rnr_wait(requester, rnr_wait_ns(peer->attributes.min_rnr_timer)));
        else if (requester->rnr_waits++ == qp->attributes.rnr_retry)
            requester->failure = IBV_WC_RNR_RETRY_EXC_ERR;
        else
            back_off(qp, rnr_wait_ns(peer->attributes.min_rnr_timer));
    } else if (qp->state == IBV_QPS_RTS) {
        requester->failure = statuses[verdict];
    } else if (requester->completed == requester->executed) {
        /* A QP that is its own peer has just failed as the responder. */
        complete_oldest(qp, statuses[verdict]);
    }
}

/*
 * A request with a bad key anywhere in its list must send nothing. A single SGE is checked when it
 * is used.
 */
static bool keys_are_valid(const struct qp *qp, const struct send_work *work)
{
    uint32_t access = operation_is_read(work->operation) ? IBV_ACCESS_LOCAL_WRITE : 0;

    if (likely(work->wqe.count <= 1) || work->inline_data)
        return true;
    for (uint32_t i = 0; i < work->wqe.count; i++) {
        if (work->sges[i].length && !mr_check(qp->pd, &work->sges[i], access))
            return false;
    }
    return true;
}

/* Loads the WQE at `executed` as the current request, or sets `failure`. */
static void begin_request(struct qp *qp, const struct send_wqe *shared, struct turn *turn)
{
    struct requester *requester = &qp->requester;
    struct send_work *work = &requester->work;

    requester->failure =
        send_work_load(work, &qp->memory, requester->executed, &qp->attributes.cap);
    if (unlikely(!requester->failure && !keys_are_valid(qp, work)))
        requester->failure = IBV_WC_LOC_PROT_ERR;
    if (unlikely(requester->failure))
        return;
    requester->is_fast_path =
        work->operation->kind == OPERATION_TRANSFER && !qp->needs_slow_path && !qp->is_hooked;
    requester->capture_mtu = 0;
    if (unlikely(!requester->is_fast_path) && (requester->failure = slow_path_prepare(qp, shared)))
        return;

    bool is_rewound = requester_is_rewound(requester);
    if (unlikely(requester->awaits_acks) && !is_rewound)
        requester->started = requester->executed + 1;
    requester->has_current = true;
    requester->message.next_psn = requester->message.psn;
    if (unlikely(operation_is_local(work->operation)))
        return;

    send_work_describe(work, &requester->message);
    requester->message.next_psn =
        psn_add(requester->message.psn, packets_for(work->size, qp->attributes.path_mtu));
    if (unlikely(is_rewound))
        return;
    if (work->wqe.flags & IBV_SEND_SIGNALED)
        cq_prefetch_next(qp->send_cq);
    if (work->operation->takes_receive && requester->peer && requester->peer->receive_cq)
        cq_prefetch_next(requester->peer->receive_cq);
    turn->requests++;
    turn->requested_bytes += work->size;
}

/*
 * Moves on from a request that has been sent whole, and completes the request if nothing is
 * outstanding.
 */
static void end_request(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    struct dma_queue *dma = &requester->dma;

    if (likely(requester->completed == requester->executed && list_is_empty(&dma->writes) &&
               !requester->awaits_acks && !requester->delays_completions))
        complete(qp, &requester->work, IBV_WC_SUCCESS);
    /* Fetches are left over if the source became mapped while it was being fetched. */
    if (unlikely(!list_is_empty(&dma->fetches)) &&
        dma_queue_oldest_tag(&dma->fetches) == requester->executed)
        dma_queue_drop_fetches(dma);
    requester->executed++;
    if (unlikely(requester->delays_completions))
        timing_model_end_request(qp);
    requester->message.psn = requester->message.next_psn;
    if (unlikely(requester->awaits_acks)) {
        requester->sent += counter_before(requester->sent, requester->executed);
        qp->transport->end_request(qp);
    } else if (!operation_is_local(requester->work.operation)) {
        requester->follows_write = !operation_is_read(requester->work.operation);
    }
    requester->has_current = false;
    requester->offset = requester->timeouts = requester->rnr_waits = 0;
}

/*
 * A fenced request waits for all earlier requests to complete, and a READ waits for earlier writes
 * to land.
 */
static bool must_wait_for_earlier(const struct requester *requester)
{
    const struct send_work *work = &requester->work;

    return unlikely(requester->completed != requester->executed) &&
           ((work->wqe.flags & IBV_SEND_FENCE) ||
            (requester->follows_write && operation_is_read(work->operation) &&
             requester_has_unfinished(requester)));
}

/* Executes one step of the current request. Returns false if the request is blocked. */
static bool advance(struct qp *qp, struct qp *peer, struct turn *turn)
{
    struct requester *requester = &qp->requester;
    uint32_t size = min_u64(requester->work.size - requester->offset, turn_allowance(turn));

    if (must_wait_for_earlier(requester))
        return false;

    enum verdict verdict = likely(requester->is_fast_path) ? loopback_transfer(qp, peer, &size)
                                                           : slow_path_execute(qp, peer, &size);
    turn->work += WORK_PER_REQUEST;
    if (unlikely(verdict == VERDICT_BLOCKED))
        return false;
    if (unlikely(verdict != VERDICT_DONE)) {
        if (verdict != VERDICT_UNFINISHED)
            handle_failure(qp, peer, verdict);
        return true;
    }
    turn->work += size;
    turn->wire_bytes += size;
    requester->offset += size;
    if (requester->offset == requester->work.size) {
        end_request(qp);
        if (wqe_burst_may_follow(qp))
            wqe_burst_run(qp, peer);
    }
    return true;
}

/* Whether nothing may be sent until earlier requests have completed. */
static bool is_stalled(const struct requester *requester, uint32_t ring_mask)
{
    const struct dma_queue *dma = &requester->dma;

    return requester->failure || requester->executed - requester->completed > ring_mask ||
           (dma->error && !counter_before(requester->executed, dma->error_tag));
}

/*
 * Completes every request whose result is known. Returns whether the QP may go on to send. If not,
 * sets `*outcome`.
 */
static bool retire_requests(struct qp *qp, struct qp *peer, struct turn *turn,
                            enum job_outcome *outcome)
{
    struct requester *requester = &qp->requester;
    bool is_backing_off = timer_is_set(&requester->backoff_timer);

    *outcome = JOB_SLEEPS;
    /* When the retries are used up, the last timeout still elapses before the error is reported. */
    while (!(is_backing_off && requester->completed == requester->executed) &&
           qp->state == IBV_QPS_RTS && retire_oldest(qp, peer)) {
        turn->work += WORK_PER_REQUEST;
        if (!turn_may_continue(turn)) {
            *outcome = JOB_HAS_MORE;
            return false;
        }
    }
    return qp->state == IBV_QPS_RTS && !is_backing_off &&
           !is_stalled(requester, qp->memory.send.mask);
}

static bool has_nothing_to_retire(const struct requester *requester)
{
    return requester->completed == requester->executed && !requester->failure &&
           !requester->dma.error && !timer_is_set(&requester->backoff_timer);
}

/*
 * Returns the next WQE. If the result is NULL, the QP will be woken when it has a WQE that may
 * start.
 */
static const struct send_wqe *peek_next(struct qp *qp)
{
    const struct requester *requester = &qp->requester;
    const struct send_wqe *shared = ring_peek(&qp->memory.send, requester->executed);

    if (unlikely(qp->needs_slow_path) && !requester_is_rewound(requester) &&
        !slow_path_may_begin(qp))
        return NULL;
    if (!shared)
        qp_watch_send_queue(qp, requester->executed);
    return shared;
}

/* A maximum rate counts each payload byte once, so retransmissions are never throttled. */
static bool is_throttled(const struct qp *qp, struct turn *turn)
{
    if (likely(!turn->is_throttled) ||
        (qp->transport->is_resending && qp->transport->is_resending(qp)))
        return false;
    turn->held_work_back = true;
    return true;
}

__attribute__((flatten)) enum job_outcome requester_run(struct qp *qp)
{
    struct requester *requester = &qp->requester;
    struct turn *turn = &qp->context->engine->turn;
    struct qp *peer = loopback_find_peer(qp);
    enum job_outcome outcome;

    /*
     * On a round-robin port, a QP keeps the head of the queue until its message ends. If it then
     * began another message, it could keep the head for ever.
     */
    if (unlikely(requester->offset) && !port_is_isolated(qp->context->tenant->port))
        turn->new_request_limit = 0;
    if (unlikely(qp->needs_slow_path))
        timing_model_scan(qp);
    while (likely(qp->state == IBV_QPS_RTS)) {
        if (unlikely(!has_nothing_to_retire(requester)) &&
            !retire_requests(qp, peer, turn, &outcome))
            return outcome;
        if (!requester->has_current) {
            const struct send_wqe *shared = peek_next(qp);

            if (!shared || is_throttled(qp, turn))
                return JOB_SLEEPS;
            if (turn->work >= turn->new_request_limit || !turn_may_continue(turn))
                return JOB_HAS_MORE;
            begin_request(qp, shared, turn);
            if (unlikely(requester->failure))
                continue;
        } else if (is_throttled(qp, turn)) {
            return JOB_SLEEPS;
        } else if (!turn_may_continue(turn)) {
            return JOB_MID_MESSAGE;
        }
        if (!advance(qp, peer, turn))
            return JOB_SLEEPS;
    }
    return JOB_SLEEPS;
}
