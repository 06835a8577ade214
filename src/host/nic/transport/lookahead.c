#include "host/nic/transport/lookahead.h"

/* With fewer jobs than this, the QPs stay in the nearest caches anyway. */
#define FEWEST_JOBS 32
#define ENTRIES 16
#define PAYLOAD_BYTES KIB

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
 * Returns the bytes of an SGE. Returns NULL if they are not in the cached translation, or if they
 * are the `current` bytes, which are in the cache already.
 */
static const uint8_t *find_other_bytes(const struct mr_lookup *lookup, const struct ibv_sge *shared,
                                       const struct ibv_sge *current, uint32_t *size)
{
    struct ibv_sge sge;

    copy_once(&sge, shared, sizeof(sge));
    *size = min_u64(*size, sge.length);
    return sge.addr == current->addr ? NULL
                                     : mr_translation_find(&lookup->translation, sge.addr, *size);
}

static void prefetch_next_source(const struct qp *qp, const struct send_wqe *next)
{
    const struct send_work *work = &qp->requester.work;
    uint32_t last = work->wqe.count - 1, size = work->size;

    if (work->inline_data)
        return;

    const uint8_t *bytes = find_other_bytes(
        &qp->requester.lookup, (const struct ibv_sge *)(next + 1) + last, &work->sges[last], &size);
    if (bytes)
        prefetch(bytes, size);
}

static void prefetch_next_destination(const struct qp *receiver, uint32_t size)
{
    const struct responder *responder = &receiver->responder;
    const struct cq *cq = receiver->receive_cq;
    const struct recv_wqe *next = ring_peek(&receiver->memory.receive, responder->consumed);
    const uint8_t *bytes =
        next ? find_other_bytes(&responder->lookup, (const struct ibv_sge *)(next + 1),
                                responder->sges, &size)
             : NULL;

    __builtin_prefetch(ring_entry(&cq->memory.ring, cq->next + 1), 1);
    for (uint32_t at = 0; bytes && at < size + CACHE_LINE - 1; at += CACHE_LINE)
        __builtin_prefetch(bytes + at, 1);
}

void lookahead_datagram(const struct qp *qp, const struct qp *receiver)
{
    const struct send_wqe *next = qp->requester.work.size < PAYLOAD_BYTES
                                      ? NULL
                                      : ring_peek(&qp->memory.send, qp->requester.executed + 1);

    if (!next)
        return;
    prefetch_next_source(qp, next);
    if (!receiver->srq)
        prefetch_next_destination(receiver, GRH_BYTES + qp->requester.work.size);
}
