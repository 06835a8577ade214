/*
 * A requester thread. It keeps its QPs' send queues full, or with --message-rate posts on a fixed
 * schedule. Each thread has its own QPs, CQ and stats, so nothing is locked.
 */
#include <errno.h>
#include <stdlib.h>

#include "bench/load/pattern.h"
#include "bench/load/worker.h"

#define POLL_BATCH 64
/* A wr_id holds the QP's index, above the low 48 bits of the time at which the request was due. */
#define TIME_BITS 48
#define TIME_MASK ((UINT64_C(1) << TIME_BITS) - 1)
#define WRONG_KEY_BITS 0x5a00005a
/*
 * With --think and --events, a thread polls for this long after a post before it sleeps. A NIC's
 * round trip is then timed without a wake-up, and a slow port's round trip costs little CPU time.
 */
#define THINKING_POLL_NS (30 * MICROSECOND)

struct load_requester {
    struct worker_thread *thread;
    struct load_endpoint *endpoint;
    const struct plan *plan;
    struct ibv_send_wr *wrs; /* With --verify, up to two for each request of a list. */
    struct ibv_sge *sges;
    bool is_uniform; /* Every list is identical, so `wrs` is built only once. */
    uint64_t next_slot;
    uint64_t unfinished_qps; /* The QPs that have not completed their --count. */
    uint64_t poll_until_ns;  /* See THINKING_POLL_NS. */

    /* With --message-rate: list number `arrivals` is due at start_ns + arrivals * period_ns. */
    double period_ns;
    uint64_t start_ns, arrivals, next_qp;
};

static const struct request_kind *kind_at(const struct plan *plan, uint64_t request)
{
    return &plan->kinds[request % plan->kind_count];
}

static void build_wr(const struct load_requester *self, struct ibv_send_wr *wr,
                     const struct request_kind *kind, uint64_t local_slot, uint64_t remote_slot)
{
    const struct load_endpoint *endpoint = self->endpoint;
    struct load_region local = load_endpoint_slot(endpoint, endpoint->regions, local_slot);
    struct load_region remote = load_endpoint_slot(endpoint, endpoint->peer_regions, remote_slot);
    bool is_outbound = kind->opcode < IBV_WR_RDMA_READ;

    local.lkey ^= self->plan->failure == FAIL_LOCAL ? WRONG_KEY_BITS : 0;
    remote.rkey ^= self->plan->failure == FAIL_REMOTE ? WRONG_KEY_BITS : 0;
    wr->next = wr + 1;
    wr->opcode = kind->opcode;
    wr->send_flags = self->plan->is_inline && is_outbound ? IBV_SEND_INLINE : 0;
    wr->num_sge = 0;
    for (uint32_t i = 0; i < kind->sge_count; local.address += kind->sizes[i++]) {
        /* Some devices read an SGE's length of zero as 2 GiB. */
        if (kind->sizes[i])
            wr->sg_list[wr->num_sge++] =
                (struct ibv_sge){local.address, kind->sizes[i], local.lkey};
    }
    if (endpoint->ah) {
        wr->wr.ud.ah = endpoint->ah;
        wr->wr.ud.remote_qkey = LOAD_QKEY;
    } else if (kind_is_atomic(kind)) {
        wr->wr.atomic = (typeof(wr->wr.atomic)){
            .remote_addr = remote.address, .compare_add = 1, .rkey = remote.rkey};
    } else {
        wr->wr.rdma = (typeof(wr->wr.rdma)){remote.address, remote.rkey};
    }
}

static bool is_read_back(const struct plan *plan, const struct request_kind *kind)
{
    return plan->transport == TRANSPORT_RC && !kind_is_send(kind) && !kind_is_atomic(kind);
}

/*
 * Builds one request for --verify, and returns its last WR. On RC, both a WRITE and a READ become a
 * WRITE of the pattern and a READ of the same bytes. An atomic increments the QP's remote word, and
 * so must return the number of atomics before it.
 */
static struct ibv_send_wr *build_verified_wr(const struct load_requester *self,
                                             struct ibv_send_wr *wr, uint64_t qp, uint64_t request)
{
    const struct load_endpoint *endpoint = self->endpoint;
    struct request_kind kind = *kind_at(self->plan, request);
    uint64_t slot = load_endpoint_request_slot(endpoint, qp, request),
             back = load_endpoint_inbound_slot(endpoint, qp, request);

    if (kind_is_atomic(&kind)) {
        uint64_t before = endpoint->connections[qp].posted_atomics++;

        memset(load_endpoint_bytes(endpoint, back), 0xff, sizeof(before));
        build_wr(self, wr, &kind, back, load_endpoint_word_slot(endpoint, qp));
        wr->wr.atomic.swap = before + 1;
        wr->wr.atomic.compare_add = kind.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? before : 1;
        return wr;
    }
    pattern_fill(load_endpoint_bytes(endpoint, slot), kind_size(&kind),
                 pattern_seed(self->plan, qp, request));
    if (kind.opcode == IBV_WR_RDMA_READ)
        kind.opcode = IBV_WR_RDMA_WRITE;
    build_wr(self, wr, &kind, slot, slot);
    wr->imm_data = request;
    if (!is_read_back(self->plan, &kind))
        return wr;
    kind.opcode = IBV_WR_RDMA_READ;
    build_wr(self, wr + 1, &kind, back, slot);
    return wr + 1;
}

static void check(const struct load_requester *self, uint64_t qp, uint64_t request)
{
    const struct request_kind *kind = kind_at(self->plan, request);
    uint8_t *bytes = load_endpoint_bytes(self->endpoint,
                                         load_endpoint_inbound_slot(self->endpoint, qp, request));
    struct load_stats *stats = self->thread->stats;

    if (kind_is_atomic(kind))
        stats->wrong_payloads +=
            *(uint64_t *)bytes != self->endpoint->connections[qp].completed_atomics++;
    else if (is_read_back(self->plan, kind))
        stats->wrong_payloads +=
            !pattern_check_and_clear(bytes, kind_size(kind), pattern_seed(self->plan, qp, request));
    else
        return;
    stats->checked_payloads++;
}

static void build_list(struct load_requester *self, uint64_t qp, uint64_t id)
{
    const struct plan *plan = self->plan;
    uint64_t first = self->endpoint->connections[qp].posted;
    struct ibv_send_wr *wr = self->wrs;

    for (uint64_t request = first; request < first + plan->list; request++, wr++) {
        if (plan->verifies) {
            wr = build_verified_wr(self, wr, qp, request);
            wr->wr_id = id;
            wr->send_flags |= IBV_SEND_SIGNALED;
        } else {
            build_wr(self, wr, kind_at(plan, request), self->next_slot, self->next_slot);
            self->next_slot++;
        }
    }
    wr[-1].next = NULL;
}

static bool has_room(const struct plan *plan, const struct load_connection *connection)
{
    return connection->posted + plan->list - connection->completed <= plan->depth &&
           (!plan->count || connection->posted < plan->count);
}

static int post_list(struct load_requester *self, uint64_t qp, uint64_t due_ns)
{
    const struct plan *plan = self->plan;
    struct load_connection *connection = &self->endpoint->connections[qp];
    uint64_t id = qp << TIME_BITS | (due_ns & TIME_MASK);
    uint32_t every = self->endpoint->geometry.signal_every;
    uint32_t first_signalled = plan->verifies ? plan->list : every - 1 - connection->posted % every;
    struct ibv_send_wr *bad_wr;

    if (!self->is_uniform)
        build_list(self, qp, id);
    for (uint32_t i = 0; self->endpoint->ah && i < plan->list; i++)
        self->wrs[i].wr.ud.remote_qpn = connection->remote_qpn;
    for (uint32_t i = first_signalled; i < plan->list; i += every) {
        self->wrs[i].wr_id = id;
        self->wrs[i].send_flags |= IBV_SEND_SIGNALED;
    }
    if (unlikely(errno = ibv_post_send(connection->qp, self->wrs, &bad_wr)))
        return adapter_error("ibv_post_send", &self->thread->reason);
    for (uint32_t i = first_signalled; i < plan->list; i += every)
        self->wrs[i].send_flags &= ~IBV_SEND_SIGNALED;
    connection->posted += plan->list;
    self->thread->stats->posted_requests += plan->list;
    return 0;
}

static int fill(struct load_requester *self, uint64_t qp, uint64_t now_ns)
{
    int error = 0;

    if (unlikely(self->plan->think_ns) && has_room(self->plan, &self->endpoint->connections[qp])) {
        clock_sleep(self->plan->think_ns);
        now_ns = clock_now_ns();
        self->poll_until_ns = now_ns + THINKING_POLL_NS;
    }
    while (!error && !self->period_ns && has_room(self->plan, &self->endpoint->connections[qp]))
        error = post_list(self, qp, now_ns);
    return error;
}

static uint64_t next_arrival_ns(const struct load_requester *self)
{
    return self->start_ns + (uint64_t)((double)self->arrivals * self->period_ns);
}

/*
 * A list that finds its QP full waits. Its latency still counts from when it was due, so a stall
 * shows in the percentiles.
 */
static int post_arrivals(struct load_requester *self, uint64_t now_ns)
{
    const struct plan *plan = self->plan;
    int error = 0;

    while (!error && next_arrival_ns(self) <= now_ns &&
           has_room(plan, &self->endpoint->connections[self->next_qp])) {
        error = post_list(self, self->next_qp, next_arrival_ns(self));
        self->arrivals++;
        self->next_qp += plan->threads;
        if (self->next_qp >= plan->qps)
            self->next_qp = self->thread->index;
    }
    return error;
}

/* With --fail or --stop, a QP is reconnected once all of its requests have been flushed. */
static int handle_failure(struct load_requester *self, const struct ibv_wc *completion)
{
    if (!plan_expects_failures(self->plan))
        return reason_set(&self->thread->reason, -EIO, "a request completed with: %s",
                          ibv_wc_status_str(completion->status));

    struct load_connection *connection =
        &self->endpoint->connections[completion->wr_id >> TIME_BITS];
    self->thread->stats->failed_requests++;
    self->thread->stats->requests++;
    if (++connection->completed < connection->posted)
        return 0;

    int error = load_endpoint_reconnect(self->endpoint, connection, &self->thread->reason);
    return error ? error : fill(self, completion->wr_id >> TIME_BITS, clock_now_ns());
}

static int handle_completion(struct load_requester *self, const struct ibv_wc *completion,
                             uint64_t now_ns)
{
    const struct plan *plan = self->plan;
    struct load_stats *stats = self->thread->stats;
    uint64_t qp = completion->wr_id >> TIME_BITS, count = self->endpoint->geometry.signal_every;

    if (unlikely(completion->status != IBV_WC_SUCCESS))
        return handle_failure(self, completion);

    struct load_connection *connection = &self->endpoint->connections[qp];
    if (plan->verifies)
        check(self, qp, connection->completed);
    connection->completed += count;

    uint64_t size = plan->kind_count == 1
                        ? count * self->endpoint->geometry.largest_bytes
                        : plan_bytes(plan, connection->completed) - connection->completed_bytes;
    connection->completed_bytes += size;
    stats->request_bytes += size;
    stats->requests += count;
    histogram_record(&stats->latencies_ns, (now_ns - completion->wr_id) & TIME_MASK);
    self->unfinished_qps -= connection->completed == plan->count;
    return fill(self, qp, now_ns);
}

static int serve(struct load_requester *self)
{
    struct worker_thread *thread = self->thread;
    struct ibv_cq *cq = self->endpoint->thread_cqs[thread->index].cq;
    struct ibv_wc completions[POLL_BATCH];
    int error = 0;

    for (uint64_t qp = thread->index; !error && qp < self->plan->qps; qp += self->plan->threads) {
        self->unfinished_qps++;
        error = fill(self, qp, clock_now_ns());
    }
    while (!error && self->unfinished_qps && worker_thread_is_running(thread)) {
        int count = ibv_poll_cq(cq, POLL_BATCH, completions);
        uint64_t now_ns = count || self->period_ns ? clock_now_ns() : 0;

        if (unlikely(count < 0))
            return reason_set(&thread->reason, -EIO, "ibv_poll_cq failed");
        for (int i = 0; !error && i < count; i++)
            error = handle_completion(self, &completions[i], now_ns);
        if (!error && self->period_ns)
            error = post_arrivals(self, now_ns);
        if (!error && !count && (!self->poll_until_ns || clock_now_ns() > self->poll_until_ns))
            error = worker_thread_wait(thread, self->period_ns && next_arrival_ns(self) > now_ns
                                                   ? next_arrival_ns(self)
                                                   : NEVER);
    }
    return error;
}

int requester_run(struct worker_thread *thread)
{
    struct load_endpoint *endpoint = &thread->worker->endpoint;
    const struct plan *plan = endpoint->plan;
    uint64_t max_sges = endpoint->geometry.max_sges;
    struct load_requester self = {
        .thread = thread,
        .endpoint = endpoint,
        .plan = plan,
        .wrs = calloc(2 * plan->list, sizeof(*self.wrs)),
        .sges = calloc(2 * plan->list * max_sges, sizeof(*self.sges)),
        .is_uniform = plan->list % plan->kind_count == 0 &&
                      plan->mrs * endpoint->geometry.slots_per_mr == 1 && !plan->verifies,
        .period_ns = worker_thread_period_ns(thread, plan->list),
        .next_qp = thread->index,
    };
    int error = reason_set(&thread->reason, -ENOMEM, "out of memory");

    if (self.wrs && self.sges) {
        for (uint64_t i = 0; i < 2 * plan->list; i++)
            self.wrs[i].sg_list = self.sges + i * max_sges;
        if (self.is_uniform)
            build_list(&self, thread->index, 0);
        self.start_ns =
            clock_now_ns() + (uint64_t)(self.period_ns * thread->index / (double)plan->threads);
        error = serve(&self);
    }
    free(self.wrs);
    free(self.sges);
    return error;
}
