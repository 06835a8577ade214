/*
 * Each direction of a port has a round-robin queue of QPs. The QP at the head submits chunks until
 * its quantum is used, and keeps its place while it waits for the window. Submission also waits for
 * the token buckets of the maximum rates, for pacing after a request that is larger than the
 * window, and for the tenant's time slice if the policy has one.
 */
#include "tenant/gate/schedule.h"

#include "tenant/gate/in_flight.h"
#include "tenant/gate/passthrough.h"
#include "tenant/gate/turns.h"

/*
 * A QP's quantum, in windows. A long quantum keeps few of a tenant's QPs in the device at once, so
 * having many QPs gains no extra turns there and builds no longer queue for other tenants.
 */
#define WINDOWS_PER_QUANTUM 4
#define MAX_QUANTUM_COST MIB
#define MIN_QUANTUM_COST (SMALL_TURN_COST / 2)
/* A window of at least this many chunks is refilled a quarter at a time. */
#define DEEP_WINDOW_CHUNKS 16
/* Only a completion reopens the window or frees send queue slots, so each needs several signals. */
#define SIGNALS_PER_WINDOW 4
#define SIGNALS_PER_QUEUE 4
#define MAX_FLUSH_DEBT_NS SECOND

void schedule_update(struct gate_qp *qp)
{
    struct gate_port *port = qp->port;
    bool is_busy = holds_requests(qp) || qp->timed_in_flight;
    bool is_timed = qp->timed_in_flight && !qp->is_overdue;

    report_of(port)->busy_qps += is_busy - qp->is_busy;
    qp->is_busy = is_busy;
    port->timed_qps += is_timed - list_is_linked(&qp->timed_link);
    if (!is_timed)
        list_remove(&qp->timed_link);
    else if (!list_is_linked(&qp->timed_link))
        list_append(&port->timed, &qp->timed_link);

    if (!holds_requests(qp) || !qp_has_room(qp) || qp->is_overdue) {
        list_remove(&qp->ready_link);
    } else if (!list_is_linked(&qp->ready_link)) {
        const struct held_request *next = held_at(qp, qp->issued);
        /* A lone small request goes to the front, and need not wait for a bulk QP's quantum. */
        bool is_urgent = !qp->timed_in_flight && qp->posted - qp->issued == 1 &&
                         next->size < SMALL_REQUEST_BYTES;

        qp->quantum_used = 0;
        (is_urgent ? list_prepend : list_append)(&port->run_queues[direction_of(&next->wr)].ready,
                                                 &qp->ready_link);
    }
}

void schedule_remove(struct gate_qp *qp)
{
    report_of(qp->port)->busy_qps -= qp->is_busy;
    qp->is_busy = false;
    qp->port->timed_qps -= list_is_linked(&qp->timed_link);
    list_remove(&qp->timed_link);
    list_remove(&qp->ready_link);
}

void schedule_mark_overdue(struct gate_qp *qp)
{
    if (qp->is_overdue || !qp->timed_in_flight)
        return;
    in_flight_set_overdue(qp, true);
    turns_release_all(qp->port);
    schedule_update(qp);
}

/*
 * Marks QPs with no recent completion as overdue, and returns when the next will be. A QP that
 * waits for its peer to post a receive must not block the other QPs, on which that receive may
 * depend.
 */
static uint64_t expire_overdue(struct gate_port *port, uint64_t now_ns)
{
    /*
     * Even with no policy a timeout is needed, because a stalled QP may be keeping others paused.
     */
    uint64_t timeout_ns = port->policy.overdue_ns ? port->policy.overdue_ns : 10 * MILLISECOND;

    while (!list_is_empty(&port->timed)) {
        struct gate_qp *qp = list_first(&port->timed, struct gate_qp, timed_link);

        if (now_ns < qp->progress_ns + timeout_ns)
            return qp->progress_ns + timeout_ns;
        schedule_mark_overdue(qp);
    }
    return NEVER;
}

static uint64_t caps_ready_ns(const struct gate_port *port)
{
    return max_u64(port->buckets[CAP_BITS].ready_ns, port->buckets[CAP_MESSAGES].ready_ns);
}

/*
 * The earliest time from `now_ns` on that pacing, the maximum rates and the time slice all allow.
 */
static uint64_t earliest_post_ns(const struct gate_port *port,
                                 const struct gate_run_queue *run_queue, uint64_t now_ns)
{
    const struct gate_policy *policy = &port->policy;
    uint64_t at_ns = max_u64(now_ns, max_u64(run_queue->paced_ns, caps_ready_ns(port)));

    if (!policy->cycle_ns)
        return at_ns;

    uint64_t phase_ns =
        (at_ns + policy->cycle_ns - policy->slice_start_ns % policy->cycle_ns) % policy->cycle_ns;
    return phase_ns < policy->slice_ns ? at_ns : at_ns + policy->cycle_ns - phase_ns;
}

static bool window_is_open(const struct gate_port *port, enum direction direction)
{
    uint64_t window = port->policy.window[direction];

    return !window || port->run_queues[direction].in_flight_cost < window;
}

/*
 * Each refill ends with a signalled request, whose completion prompts the next refill. If every
 * completion were answered at once, the refills would only ever get smaller, and each can cost a
 * wake-up. TCP calls this the silly window syndrome.
 */
static bool may_refill(const struct gate_qp *qp, enum direction direction)
{
    const struct gate_port *port = qp->port;
    uint64_t window = port->policy.window[direction], chunk_bytes = port->policy.chunk_bytes;

    if (!window || !chunk_bytes || window < DEEP_WINDOW_CHUNKS * chunk_bytes ||
        port->policy.cycle_ns || held_at(qp, qp->issued)->size < SMALL_REQUEST_BYTES)
        return window_is_open(port, direction);
    return port->run_queues[direction].in_flight_cost <= window - window / SIGNALS_PER_WINDOW;
}

/* One QP cannot reach a port's message rate, so a window of small requests is spread over QPs. */
static uint64_t quantum_of(const struct gate_qp *qp, enum direction direction)
{
    const struct gate_policy *policy = &qp->port->policy;
    uint64_t window = policy->window[direction];
    uint64_t qps = stricter(report_of(qp->port)->busy_qps, policy->running_qps);

    if (window && policy->running_qps != 1 && held_at(qp, qp->issued)->size < SMALL_REQUEST_BYTES)
        return clamp_u64(window / max_u64(qps, 1), MIN_QUANTUM_COST, MAX_QUANTUM_COST);
    return stricter(WINDOWS_PER_QUANTUM * window, MAX_QUANTUM_COST);
}

static bool next_has_direction(const struct gate_qp *qp, enum direction direction)
{
    return holds_requests(qp) && direction_of(&held_at(qp, qp->issued)->wr) == direction;
}

/* Adds one chunk, or a short list of small requests. Returns the cost. */
static uint64_t add_unit(struct gate_batch *batch, enum direction direction)
{
    struct gate_qp *qp = batch->qp;
    struct gate_port *port = qp->port;
    uint64_t unit_cost = passthrough_held_list(batch);

    if (unit_cost) {
        turns_charge(port, unit_cost);
        return unit_cost;
    }
    for (int count = 1;; count++) {
        const struct held_request *request = held_at(qp, qp->issued);
        uint32_t cost = batch_add_chunk(batch, port->policy.chunk_bytes);

        unit_cost += cost;
        turns_charge(port, cost);
        if (request->size >= SMALL_REQUEST_BYTES || !request->wr.next || count == SHORT_LIST ||
            !batch_has_room(batch) || !next_has_direction(qp, direction) ||
            held_at(qp, qp->issued)->size >= SMALL_REQUEST_BYTES)
            return unit_cost;
    }
}

/* After a request that is N times as large as the window, nothing is posted for N round trips. */
static void pace(struct gate_port *port, enum direction direction, uint64_t cost, uint64_t now_ns)
{
    uint64_t window = port->policy.window[direction];

    if (window && cost > window)
        port->run_queues[direction].paced_ns =
            now_ns + (uint64_t)((double)cost / (double)window * (double)port->policy.base_rtt_ns);
}

bool schedule_allows_passthrough(const struct gate_qp *qp, enum direction direction,
                                 uint64_t now_ns)
{
    const struct gate_port *port = qp->port;
    const struct gate_policy *policy = &port->policy;
    const struct gate_run_queue *run_queue = &port->run_queues[direction];
    bool needs_ticket = policy->running_qps && port->current_qp != qp &&
                        report_of(port)->busy_qps + !qp->is_busy > policy->running_qps;

    return list_is_empty(&run_queue->ready) && window_is_open(port, direction) &&
           run_queue->paced_ns <= now_ns && !qp->is_overdue && !needs_ticket &&
           port->turns_owed < 1 && !is_capped(policy) && !policy->cycle_ns &&
           cq_has_room(qp->setup.cq);
}

void schedule_note_passthrough(struct gate_qp *qp, enum direction direction, uint64_t cost,
                               uint64_t now_ns)
{
    struct gate_port *port = qp->port;
    struct gate_batch batch;

    port->current_qp = qp;
    pace(port, direction, cost, now_ns);
    turns_charge(port, cost);
    if (port->turns_owed >= 1) {
        batch_open(&batch, qp, now_ns);
        turns_pay(&batch);
        batch_close(&batch);
    }
    schedule_update(qp);
}

static void serve_qp(struct gate_qp *qp, enum direction direction, uint64_t now_ns)
{
    struct gate_port *port = qp->port;
    struct gate_run_queue *run_queue = &port->run_queues[direction];
    uint64_t window = port->policy.window[direction];
    uint64_t quantum = quantum_of(qp, direction);
    struct gate_batch batch;

    batch_open(&batch, qp, now_ns);
    turns_begin(&batch);
    /* Post the WAITs for which there was no room last time. */
    turns_pay(&batch);
    while (batch_has_room(&batch) && next_has_direction(qp, direction) &&
           qp->quantum_used < quantum && window_is_open(port, direction) &&
           now_ns >= run_queue->paced_ns && now_ns >= caps_ready_ns(port)) {
        uint64_t cost = add_unit(&batch, direction);

        if ((window && batch.unsignalled_cost >= window / SIGNALS_PER_WINDOW) ||
            batch.unsignalled_count >= qp->setup.device_depth / SIGNALS_PER_QUEUE)
            batch_signal(&batch);
        turns_pay(&batch);
        pace(port, direction, cost, now_ns);
        qp->quantum_used += cost;
    }
    batch_close(&batch);
    if (qp->quantum_used >= quantum || !next_has_direction(qp, direction))
        list_remove(&qp->ready_link);
    schedule_update(qp);
}

/*
 * Switching QPs costs the device a few turns, which a handful of small requests would not repay. So
 * while one QP runs and another is paused, the small requests of other QPs accumulate in software.
 */
static bool should_accumulate(const struct gate_qp *qp)
{
    const struct gate_port *port = qp->port;

    return port->policy.running_qps && port->timed_qps > port->policy.running_qps &&
           port->current_qp != qp && held_at(qp, qp->issued)->size < SMALL_REQUEST_BYTES;
}

/*
 * Serves the first QP of a run queue, and returns true, if that QP may submit. If it must wait for
 * a time, lowers `*deadline_ns` to that time.
 */
static bool serve_run_queue(struct gate_port *port, enum direction direction, uint64_t now_ns,
                            uint64_t *deadline_ns)
{
    struct gate_run_queue *run_queue = &port->run_queues[direction];

    if (list_is_empty(&run_queue->ready))
        return false;

    struct gate_qp *qp = list_first(&run_queue->ready, struct gate_qp, ready_link);
    uint64_t at_ns = earliest_post_ns(port, run_queue, now_ns);
    bool is_open = may_refill(qp, direction);
    if (!is_open || run_queue->paced_ns > now_ns)
        report_of(port)->directions[direction].window_stops++;
    if (!is_open || !cq_has_room(qp->setup.cq) || should_accumulate(qp))
        return false;
    if (at_ns > now_ns) {
        *deadline_ns = min_u64(*deadline_ns, at_ns);
        return false;
    }
    serve_qp(qp, direction, now_ns);
    return true;
}

uint64_t schedule_run(struct gate_port *port, uint64_t now_ns)
{
    uint64_t deadline_ns = NEVER;

    bucket_set_rate(&port->buckets[CAP_BITS], port->policy.caps[CAP_BITS], now_ns);
    bucket_set_rate(&port->buckets[CAP_MESSAGES], bucket_rate_of(port->policy.caps[CAP_MESSAGES]),
                    now_ns);
    expire_overdue(port, now_ns);
    /* The two directions share the token buckets, so they alternate in going first. */
    for (int idle = 0; idle < DIRECTION_COUNT;) {
        enum direction direction = (port->last_direction + 1 + idle) % DIRECTION_COUNT;

        if (serve_run_queue(port, direction, now_ns, &deadline_ns)) {
            port->last_direction = direction;
            idle = 0;
        } else {
            idle++;
        }
    }
    return min_u64(deadline_ns, expire_overdue(port, now_ns));
}

/*
 * Work that is flushed has passed the maximum rates at once, and the process's other QPs must not
 * stall for long to make up for that. A QP that has failed sends nothing, and owes nothing.
 */
static void limit_debts(struct gate_qp *qp, const uint64_t *ready_before_ns, uint64_t now_ns)
{
    for (enum cap cap = 0; cap < CAP_COUNT; cap++) {
        struct bucket *bucket = &qp->port->buckets[cap];

        bucket->ready_ns =
            min_u64(bucket->ready_ns,
                    max_u64(ready_before_ns[cap], qp->has_failed ? 0 : now_ns + MAX_FLUSH_DEBT_NS));
    }
}

bool gate_qp_flush(struct gate_qp *qp, uint64_t now_ns)
{
    bool held_any = holds_requests(qp);
    struct gate_batch batch;

    if (!qp->port)
        return false;

    uint64_t ready_before_ns[] = {qp->port->buckets[CAP_BITS].ready_ns,
                                  qp->port->buckets[CAP_MESSAGES].ready_ns};
    turns_release_all(qp->port);
    batch_open(&batch, qp, now_ns);
    while (holds_requests(qp) && device_room(qp))
        batch_add_chunk(&batch, 0);
    batch_close(&batch);
    limit_debts(qp, ready_before_ns, now_ns);
    list_remove(&qp->ready_link);
    schedule_update(qp);
    return held_any;
}
