#include "tenant/gate/batch.h"

#include "tenant/gate/in_flight.h"

/* No device has a region with this key at address zero. */
#define POISON_KEY UINT32_MAX

/*
 * The device has refused a held request, whose post the program saw succeed. A request that is sure
 * to fail is posted instead, so that the error completes in order and later requests are flushed.
 */
static void post_poison(struct gate_qp *qp, struct ibv_send_wr *refused)
{
    struct ibv_sge sge = {.length = 1, .lkey = POISON_KEY};
    struct ibv_send_wr poison = *refused, *bad;

    poison.next = NULL;
    poison.opcode = IBV_WR_SEND;
    poison.send_flags = IBV_SEND_SIGNALED;
    poison.sg_list = &sge;
    poison.num_sge = 1;
    if (qp->gate->device->post(qp->setup.device, &poison, &bad) == 0)
        return;
    /* Some providers refuse every post in the error state. */
    record_at(qp, (uint32_t)poison.wr_id)->flags |= RECORD_REFUSED;
    note_failure(qp);
    if (!list_is_linked(&qp->refused_link))
        list_append(&qp->gate->refused, &qp->refused_link);
}

void batch_flush(struct gate_batch *batch)
{
    struct gate_qp *qp = batch->qp;
    struct ibv_send_wr *next = batch->wrs, *refused = NULL;

    if (batch->count == 0)
        return;
    batch->wrs[batch->count - 1].next = NULL;
    while (next && qp->gate->device->post(qp->setup.device, next, &refused)) {
        if (!refused)
            refused = next;
        post_poison(qp, refused);
        next = refused->next;
        refused = NULL;
    }
    batch->count = batch->sge_count = 0;
}

/* Takes the next slot of the batch and of the QP's records. */
static struct ibv_send_wr *append(struct gate_batch *batch, const struct ibv_send_wr *wr,
                                  struct gate_record record)
{
    struct gate_qp *qp = batch->qp;

    if (batch->count == BATCH_REQUESTS || batch->sge_count + wr->num_sge > BATCH_SGES)
        batch_flush(batch);

    struct ibv_send_wr *slot = &batch->wrs[batch->count++];
    *slot = *wr;
    slot->wr_id = OWN_ID | qp->submitted;
    slot->next = slot + 1;
    record.flags |= RECORD_TIMED;
    record.span = 1;
    *record_at(qp, qp->submitted) = record;
    in_flight_add(qp, record_at(qp, qp->submitted), batch->now_ns);
    batch->unsignalled_cost += record.cost;
    batch->unsignalled_count++;
    return slot;
}

/*
 * Whether a request has the same effect when it is sent as several. That excludes a SEND, whose
 * chunks would each consume a receive; a WRITE with immediate, whose receiver would be told only
 * the last chunk's size; and UC, where a lost chunk would go unnoticed.
 */
static bool is_splittable(const struct gate_qp *qp, const struct held_request *request)
{
    const struct ibv_send_wr *wr = &request->wr;

    return (wr->opcode == IBV_WR_RDMA_WRITE || wr->opcode == IBV_WR_RDMA_READ) &&
           qp->setup.type == IBV_QPT_RC && !(wr->send_flags & IBV_SEND_INLINE) &&
           request->size <= qp->setup.max_message_bytes && wr->num_sge <= BATCH_SGES;
}

/* Narrows `wr` to `size` bytes from `offset`. */
static void narrow_to_chunk(struct gate_batch *batch, struct ibv_send_wr *wr, uint32_t offset,
                            uint32_t size)
{
    const struct ibv_sge *whole = wr->sg_list;

    wr->wr.rdma.remote_addr += offset;
    wr->sg_list = &batch->sges[batch->sge_count];
    for (wr->num_sge = 0; size; whole++) {
        if (offset >= whole->length) {
            offset -= whole->length;
            continue;
        }

        uint32_t length = min_u64(whole->length - offset, size);
        wr->sg_list[wr->num_sge++] = (struct ibv_sge){whole->addr + offset, length, whole->lkey};
        size -= length;
        offset = 0;
    }
    batch->sge_count += wr->num_sge;
}

uint32_t batch_add_chunk(struct gate_batch *batch, uint64_t chunk_bytes)
{
    struct gate_qp *qp = batch->qp;
    struct gate_report *report = report_of(qp->port);
    const struct held_request *request = held_at(qp, qp->issued);
    uint64_t left = request->size - qp->offset;
    bool is_last = !chunk_bytes || left <= chunk_bytes || !is_splittable(qp, request);
    bool is_split = qp->offset || !is_last;
    uint64_t size = is_last ? left : chunk_bytes;
    struct gate_record record = {
        .wr_id = request->wr.wr_id,
        .request = qp->issued,
        .size = request->size,
        .cost = cost_of(&request->wr, size),
        .flags = direction_of(&request->wr) | (is_split ? RECORD_SPLIT : 0) |
                 (is_last && (request->wr.send_flags & IBV_SEND_SIGNALED) ? RECORD_VISIBLE : 0),
    };
    struct ibv_send_wr *wr = append(batch, &request->wr, record);

    if (is_split) {
        narrow_to_chunk(batch, wr, qp->offset, size);
        report->split_requests += qp->offset == 0;
        /* Only the first chunk keeps the fence, and only the last keeps the program's signal. */
        if (qp->offset)
            wr->send_flags &= ~IBV_SEND_FENCE;
        if (!is_last)
            wr->send_flags &= ~IBV_SEND_SIGNALED;
    }
    if (wr->send_flags & IBV_SEND_SIGNALED)
        batch_signal(batch);
    report->posted_bytes += size;
    report->read_bytes += record.flags & RECORD_INBOUND ? size : 0;
    charge_caps(qp->port, size, is_last, batch->now_ns);
    qp->offset = is_last ? 0 : qp->offset + size;
    qp->issued += is_last;
    qp->gate->held -= is_last;
    report->held_requests -= is_last;
    return record.cost;
}

void batch_add_internal(struct gate_batch *batch, struct ibv_send_wr wr)
{
    append(batch, &wr, (struct gate_record){.flags = RECORD_INTERNAL});
}

void batch_signal(struct gate_batch *batch)
{
    if (batch->count)
        batch->wrs[batch->count - 1].send_flags |= IBV_SEND_SIGNALED;
    batch->unsignalled_cost = batch->unsignalled_count = 0;
}

void batch_close(struct gate_batch *batch)
{
    batch_signal(batch);
    batch_flush(batch);
}
