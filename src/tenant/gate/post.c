/* Takes the program's requests, and either passes them to the device or holds them. See gate.h. */
#include "abi/transport.h"
#include "tenant/gate/passthrough.h"
#include "tenant/gate/schedule.h"

/* With this few requests in flight, a post first reaps completions, which may open the window. */
#define FEW_IN_FLIGHT 8

static bool is_inline(const struct ibv_send_wr *wr)
{
    return (wr->send_flags & IBV_SEND_INLINE) &&
           (wr->opcode <= IBV_WR_SEND_WITH_IMM || wr->opcode == IBV_WR_SEND_WITH_INV);
}

static bool can_be_held(const struct gate_qp *qp, const struct ibv_send_wr *wr)
{
    return opcodes_include(transport_opcodes(qp->setup.type), wr->opcode);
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

/*
 * Copies a request into the ring. It makes the device's checks now, because a later refusal can
 * only be reported as a failed completion.
 */
static int hold(struct gate_qp *qp, const struct ibv_send_wr *wr, bool continues_list)
{
    struct held_request *request = held_at(qp, qp->posted);
    struct ibv_sge *sges = (struct ibv_sge *)(request + 1);

    if (!can_be_held(qp, wr) || (uint32_t)wr->num_sge > qp->setup.capacity.max_send_sge)
        return EINVAL;
    /* Only a bind uses the end of the struct, so other requests skip copying it. */
    if (likely(wr->opcode != IBV_WR_BIND_MW))
        memcpy(&request->wr, wr, offsetof(struct ibv_send_wr, bind_mw));
    else
        request->wr = *wr;
    request->wr.send_flags = flags_of(qp, wr);
    request->size = request_size(wr);
    if (unlikely(wr->opcode == IBV_WR_BIND_MW)) {
        /* The provider reads the old rkey from the ibv_mw, which the program is about to change. */
        request->wr.bind_mw.mw = memcpy(sges, wr->bind_mw.mw, sizeof(struct ibv_mw));
        request->wr.num_sge = 0;
    } else if (is_inline(wr)) {
        if (request->size > qp->setup.capacity.max_inline_data)
            return EINVAL;
        copy_payload(request, sges);
        request->wr.num_sge = wr->num_sge > 0;
    } else {
        for (int i = 0; i < wr->num_sge; i++)
            sges[i] = wr->sg_list[i];
    }
    request->wr.sg_list = sges;
    request->wr.next = NULL;
    if (continues_list)
        held_at(qp, qp->posted - 1)->wr.next = &request->wr;
    return 0;
}

static int hold_list(struct gate_qp *qp, struct ibv_send_wr **next)
{
    struct gate_report *report = report_of(qp->port);
    const uint32_t first = qp->posted, room = gate_qp_room(qp);
    struct ibv_send_wr *wr = *next;
    uint64_t size = 0;
    int error = 0;

    for (; wr && qp->posted - first < room && !(error = hold(qp, wr, qp->posted != first));
         wr = wr->next)
        size += held_at(qp, qp->posted++)->size;
    qp->gate->held += qp->posted - first;
    report->held_requests += qp->posted - first;
    report->requests += qp->posted - first;
    report->requested_bytes += size;
    *next = wr;
    return error;
}

/* The cost that the port may still put in flight without timing it. */
static uint64_t untimed_room(const struct gate_port *port)
{
    const struct gate_report *report = report_of(port);
    uint64_t cost = 0;

    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
        cost += report->directions[direction].posted_cost -
                report->directions[direction].completed_cost;
    return report->held_requests ? 0 : port->untimed_cost - min_u64(cost, port->untimed_cost);
}

static bool costs_at_most(const struct gate_qp *qp, const struct ibv_send_wr *wr, uint64_t limit)
{
    uint64_t cost = 0;

    for (; wr && cost <= limit && (uint32_t)wr->num_sge <= qp->setup.capacity.max_send_sge;
         wr = wr->next)
        cost += cost_of(wr, request_size(wr));
    return !wr && cost <= limit;
}

/* Takes one or more requests from `*next`. A new request never overtakes a held one. */
static int take(struct gate_qp *qp, struct ibv_send_wr **next, bool is_shaped, uint64_t now_ns)
{
    int error = 0;

    if (unlikely(gate_qp_room(qp) == 0))
        return ENOMEM;
    if (!holds_requests(qp) && device_room(qp)) {
        if (is_shaped ? passthrough_timed(qp, next, now_ns, &error)
                      : passthrough_untimed(qp, next, UINT64_MAX, &error))
            return error;
        if (!is_shaped || !can_be_held(qp, *next))
            return passthrough_copies(qp, next, is_shaped ? 1 : BATCH_REQUESTS);
    }
    return qp->port ? hold_list(qp, next) : EINVAL;
}

static void time_list(struct gate_qp *qp, const struct ibv_send_wr *wr)
{
    uint32_t last = qp->posted;

    for (; wr->next; wr = wr->next)
        last++;
    if (flags_of(qp, wr) & IBV_SEND_SIGNALED)
        stopwatch_start(&qp->stopwatch, last, qp->gate->device->read_clock_ns());
}

/* Takes the requests from `*next` on. */
static int take_list(struct gate_qp *qp, struct ibv_send_wr **next, uint64_t now_ns)
{
    bool is_shaped = qp->port && qp->is_ready && qp->port->is_shaping;
    uint64_t untimed_cost = is_shaped ? untimed_room(qp->port) : 0;
    int error = 0;

    /* The usual list of a tenant that is alone is read only once. */
    if (untimed_cost && passthrough_untimed(qp, next, untimed_cost, &error))
        return error;
    is_shaped = is_shaped && !costs_at_most(qp, *next, untimed_cost);
    if (is_shaped && !now_ns)
        now_ns = qp->gate->device->read_clock_ns();
    while (*next && !(error = take(qp, next, is_shaped && qp->is_ready, now_ns)))
        continue;
    return error;
}

int gate_post(struct gate_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr,
              uint64_t now_ns)
{
    if (qp->timed_in_flight && qp->timed_in_flight <= FEW_IN_FLIGHT)
        gate_reap(qp->gate, qp->setup.cq, now_ns);
    if (qp->port)
        report_of(qp->port)->bursts +=
            qp->retired == qp->submitted && !report_of(qp->port)->busy_qps;
    if (stopwatch_is_due(&qp->stopwatch) && wr)
        time_list(qp, wr);

    int error = take_list(qp, &wr, now_ns);
    if (error) {
        *bad_wr = wr;
        if (!counter_before(qp->stopwatch.request, qp->posted))
            stopwatch_cancel(&qp->stopwatch);
    }

    if (holds_requests(qp) && !qp->is_ready) {
        gate_qp_flush(qp, now_ns);
    } else if (holds_requests(qp)) {
        schedule_update(qp);
        schedule_run(qp->port, now_ns ? now_ns : qp->gate->device->read_clock_ns());
    }
    return error;
}
