#include "host/nic/transport/lookahead.h"

/* With fewer jobs than this, the QPs stay in the nearest caches anyway. */
#define FEWEST_JOBS 32
#define ENTRIES 16
#define PAYLOAD_BYTES KIB
/* A cache line takes as long to come from a distant core as a few small datagrams take. */
#define DATAGRAMS_AHEAD 4
#define SMALL_DATAGRAM_BYTES 192

static void prefetch(const void *start, size_t size)
{
    for (const char *line = start; line < (const char *)start + size; line += CACHE_LINE)
        __builtin_prefetch(line);
}

/* Prefetches the parts of a QP that a fast-path request uses at either end. */
static void prefetch_state(const struct qp *qp)
{
    prefetch(qp, offsetof(struct qp, responder.sges) + CACHE_LINE);
}

static void prefetch_entries(const struct ring *ring, uint32_t index)
{
    for (uint32_t i = 0; i < min_u64(ENTRIES, ring->mask); i++)
        __builtin_prefetch(ring_entry(ring, index + i));
}

static void prefetch_payload(const struct mr_lookup *lookup, const struct ibv_sge *shared)
{
    struct ibv_sge sge;

    copy_once(&sge, shared, sizeof(sge));

    const uint8_t *bytes = mr_translation_find(&lookup->translation, sge.addr, sge.length);
    if (bytes)
        prefetch(bytes, min_u64(sge.length, PAYLOAD_BYTES));
}

static const struct qp *peer_of(const struct qp *qp)
{
    return qp->requester.peer_epoch == qp->context->engine->epoch ? qp->requester.peer : NULL;
}

/*
 * Returns the QP whose job follows `link` in the run queue. Returns NULL at the end, or if that job
 * is not a QP's.
 */
static const struct qp *next_qp(const struct job *running, const struct list *link)
{
    const struct job *job = container_of(link->next, struct job, link);

    return link->next != &running->run_queue->jobs && job->run == running->run
               ? container_of(job, struct qp, job)
               : NULL;
}

void lookahead_run(const struct qp *qp)
{
    const struct job *running = &qp->job;
    const struct qp *next = running->tenant->port->queued_jobs < FEWEST_JOBS
                                ? NULL
                                : next_qp(running, &running->run_queue->jobs);
    const struct qp *peer;

    if (!next)
        return;
    prefetch_payload(&next->requester.lookup,
                     (const struct ibv_sge *)((struct send_wqe *)ring_entry(
                                                  &next->memory.send, next->requester.executed) +
                                              1));
    if ((peer = peer_of(next)) && !peer->srq)
        prefetch_payload(
            &peer->responder.lookup,
            (const struct ibv_sge *)((struct recv_wqe *)ring_entry(&peer->memory.receive,
                                                                   peer->responder.consumed) +
                                     1));

    if (!(next = next_qp(running, &next->job.link)))
        return;
    if ((peer = peer_of(next)) && !peer->srq)
        prefetch_entries(&peer->memory.receive, peer->responder.consumed);

    if (!(next = next_qp(running, &next->job.link)))
        return;
    __builtin_prefetch(next->memory.page);
    prefetch_entries(&next->memory.send, next->requester.executed);
    if ((peer = peer_of(next)))
        prefetch_state(peer);

    if (next->job.link.next == &running->run_queue->jobs)
        return;
    next = container_of(next->job.link.next, struct qp, job.link);
    prefetch_state(next);
    prefetch(&next->requester, offsetof(struct requester, work.sges) + CACHE_LINE);
}

/*
 * Returns the first `size` bytes of an SGE. Returns NULL if they are not in the cached translation,
 * or if they are the `current` bytes, which are in the cache already.
 */
static const uint8_t *find_other_bytes(const struct mr_lookup *lookup, const struct ibv_sge *shared,
                                       const struct ibv_sge *current, uint32_t size)
{
    struct ibv_sge sge;

    copy_once(&sge, shared, sizeof(sge));
    return sge.addr == current->addr ? NULL
                                     : mr_translation_find(&lookup->translation, sge.addr, size);
}

const uint8_t *lookahead_next_source(const struct qp *qp, uint32_t size)
{
    const struct send_work *work = &qp->requester.work;
    const struct send_wqe *next =
        qp->type != IBV_QPT_UD || size < PAYLOAD_BYTES || work->inline_data
            ? NULL
            : ring_peek(&qp->memory.send, qp->requester.executed + 1);
    uint32_t last = work->wqe.count - 1;

    return next ? find_other_bytes(&qp->requester.lookup, (const struct ibv_sge *)(next + 1) + last,
                                   &work->sges[last], size)
                : NULL;
}

/* Returns the buffer of the receive that is `ahead` places after the oldest, or NULL. */
static const uint8_t *find_destination(const struct qp *receiver, uint32_t ahead, uint32_t size)
{
    const struct responder *responder = &receiver->responder;
    const struct recv_wqe *next =
        receiver->srq ? NULL : ring_peek(&receiver->memory.receive, responder->consumed + ahead);

    return next ? find_other_bytes(&responder->lookup, (const struct ibv_sge *)(next + 1),
                                   responder->sges, size)
                : NULL;
}

void lookahead_datagram(const struct qp *qp, const struct qp *receiver)
{
    const struct ring *send = &qp->memory.send;
    const struct cq *cq = receiver->receive_cq;
    uint32_t next = qp->requester.executed + 1;
    uint32_t size = min_u64(GRH_BYTES + qp->requester.work.size, SMALL_DATAGRAM_BYTES);

    if (!ring_peek(send, next))
        return;
    if (!receiver->srq)
        __builtin_prefetch(
            ring_entry(&receiver->memory.receive, receiver->responder.consumed + ENTRIES));
    for (uint32_t ahead = 0; ahead < DATAGRAMS_AHEAD; ahead++) {
        const uint8_t *bytes = find_destination(receiver, ahead, size);

        prefetch(ring_entry(send, next + ahead), min_u64(send->stride, SMALL_DATAGRAM_BYTES));
        __builtin_prefetch(ring_entry(&cq->memory.ring, cq->next + ahead), 1);
        for (uint32_t at = 0; bytes && at < size; at += CACHE_LINE)
            __builtin_prefetch(bytes + at, 1);
        if (bytes)
            __builtin_prefetch(bytes + size - 1, 1);
    }
}
