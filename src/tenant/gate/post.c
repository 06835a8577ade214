/* Taking the program's requests: straight to the device when nothing is shaped, else into a queue.
 */
#include "tenant/gate/batch.h"

/* A tenant with few requests in flight looks for their completions before it posts another. */
#define FEW_IN_FLIGHT 8

static uint64_t size_of(const struct ibv_send_wr *wr)
{
    uint64_t size = 0;

    for (int i = 0; i < wr->num_sge; i++)
        size += wr->sg_list[i].length;
    return size;
}

static unsigned flags_of(const struct gate_qp *qp, const struct ibv_send_wr *wr)
{
    return wr->send_flags | (qp->setup.signals_all ? IBV_SEND_SIGNALED : 0);
}

/* The device has taken `count` requests just as the program gave them. */
static void count_as_passed(struct gate_qp *qp, uint32_t count)
{
    uint64_t costs[DIRECTION_COUNT] = {0};
    uint64_t size = 0;

    for (uint32_t i = 0; i < count; i++) {
        const struct gate_record *record = record_at(qp, qp->given + i);

        costs[record->flags & RECORD_INBOUND] += record->cost;
        size += record->request_size;
    }
    qp->given += count;
    qp->issued = qp->posted += count;
    qp->setup.cq->in_flight += count;
    qp->setup.cq->in_flight_cost += costs[DIRECTION_OUT] + costs[DIRECTION_IN];
    if (!qp->port)
        return;

    struct gate_report *report = report_of(qp->port);
    report->requests += count;
    report->requested_bytes += size;
    report->posted_bytes += size;
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
        report->directions[direction].posted_cost += costs[direction];
}

/*
 * Passes on up to `most` requests, changing only their ids, and moves `*next` past those that the
 * device took. Returns the device's error.
 */
static int pass(struct gate_qp *qp, struct ibv_send_wr **next, uint32_t most)
{
    struct ibv_send_wr copies[BATCH_REQUESTS], *refused = NULL;
    struct ibv_send_wr *wr = *next;
    uint32_t count = 0;

    for (; wr && count < most; wr = wr->next, count++) {
        struct ibv_send_wr *copy = &copies[count];
        unsigned flags = flags_of(qp, wr);
        uint64_t size = (uint32_t)wr->num_sge <= qp->setup.capacity.max_send_sge ? size_of(wr) : 0;

        /* Only a bind or a TSO uses the last two fifths of the struct. */
        if (likely(wr->opcode < IBV_WR_BIND_MW))
            memcpy(copy, wr, offsetof(struct ibv_send_wr, bind_mw));
        else
            *copy = *wr;
        copy->wr_id = qp->cookie | (qp->given + count);
        copy->next = copy + 1;
        copy->send_flags = flags;
        *record_at(qp, qp->given + count) = (struct gate_record){
            .wr_id = wr->wr_id,
            .request = qp->posted + count,
            .request_size = size,
            .cost = cost_of(wr, size),
            .flags = direction_of(wr) | (flags & IBV_SEND_SIGNALED ? RECORD_VISIBLE : 0),
        };
    }
    copies[count - 1].next = NULL;

    int error = qp->gate->device->post(qp->setup.device, copies, &refused);
    if (unlikely(error)) {
        count = refused ? refused - copies : 0;
        wr = *next;
        for (uint32_t i = 0; i < count; i++)
            wr = wr->next;
    }
    count_as_passed(qp, count);
    *next = wr;
    return error;
}

static bool is_inline(const struct ibv_send_wr *wr)
{
    return (wr->send_flags & IBV_SEND_INLINE) &&
           (wr->opcode <= IBV_WR_SEND_WITH_IMM || wr->opcode == IBV_WR_SEND_WITH_INV);
}

static bool can_be_held(const struct gate_qp *qp, const struct ibv_send_wr *wr)
{
    return (uint32_t)wr->opcode < 32 && (qp->setup.opcodes >> wr->opcode & 1);
}

static void copy_payload(struct held_request *request, struct ibv_sge *sge)
{
    const struct ibv_send_wr *wr = &request->wr;
    uint8_t *payload = (uint8_t *)(sge + 1);

    *sge = (struct ibv_sge){.addr = (uintptr_t)payload, .length = request->size};
    for (int i = 0; i < wr->num_sge; i++) {
        if (wr->sg_list[i].length)
            payload = mempcpy(payload, (const void *)wr->sg_list[i].addr, wr->sg_list[i].length);
    }
}

/* Makes the checks that the device would, since later a refusal can only be a failed completion. */
static int hold(struct gate_qp *qp, const struct ibv_send_wr *wr)
{
    struct held_request *request = held_at(qp, qp->posted);
    struct ibv_sge *sges = (struct ibv_sge *)(request + 1);
    struct gate_report *report = report_of(qp->port);

    if (!can_be_held(qp, wr))
        return qp->setup.unknown_opcode_error;
    if ((uint32_t)wr->num_sge > qp->setup.capacity.max_send_sge)
        return EINVAL;
    request->wr = *wr;
    request->wr.send_flags = flags_of(qp, wr);
    request->size = size_of(wr);
    if (is_inline(wr)) {
        if (request->size > qp->setup.capacity.max_inline_data)
            return EINVAL;
        copy_payload(request, sges);
        request->wr.num_sge = wr->num_sge > 0;
    } else {
        for (int i = 0; i < wr->num_sge; i++)
            sges[i] = wr->sg_list[i];
    }
    request->wr.sg_list = sges;
    qp->posted++;
    qp->gate->held++;
    report->held_requests++;
    report->requests++;
    report->requested_bytes += request->size;
    return 0;
}

/* Takes one request or more from `*next`. Nothing ever overtakes a held request. */
static int take(struct gate_qp *qp, struct ibv_send_wr **next)
{
    uint32_t room = gate_qp_room(qp);
    bool is_shaped = qp->is_ready && qp->port->is_shaping;

    if (unlikely(room == 0))
        return ENOMEM;
    if (!holds_requests(qp) && device_room(qp) && !(is_shaped && can_be_held(qp, *next)))
        return pass(qp, next,
                    is_shaped ? 1 : min_u64(min_u64(room, device_room(qp)), BATCH_REQUESTS));

    int error = qp->port ? hold(qp, *next) : EINVAL;
    if (!error)
        *next = (*next)->next;
    return error;
}

int gate_post(struct gate_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr,
              uint64_t now_ns)
{
    int error = 0;

    if (qp->timed_in_flight && qp->timed_in_flight <= FEW_IN_FLIGHT)
        gate_harvest(qp->gate, qp->setup.cq, now_ns);
    if (qp->port)
        report_of(qp->port)->bursts += qp->done == qp->given && !holds_requests(qp);
    while (wr && !(error = take(qp, &wr)))
        continue;
    if (error)
        *bad_wr = wr;

    if (holds_requests(qp) && !qp->is_ready) {
        gate_qp_hurry(qp, now_ns);
    } else if (holds_requests(qp)) {
        schedule_review(qp);
        schedule_pump(qp->port, now_ns);
    }
    return error;
}
