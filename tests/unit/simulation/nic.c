#include "nic.h"

#include "../unit.h"

/* The least time for which a transfer occupies the port, and the time for a WAIT or an ENABLE. */
#define TRANSFER_NS 22
#define CONTROL_NS 70
#define SMALL_RUN 31
#define SMALL_BYTES 1024

void nic_init(struct nic *nic, enum arbiter arbiter, uint64_t rate_bps, uint64_t base_rtt_ns)
{
    *nic = (struct nic){.arbiter = arbiter, .rate_bps = rate_bps, .base_rtt_ns = base_rtt_ns};
    for (size_t i = 0; i < ARRAY_SIZE(nic->wires); i++)
        list_init(&nic->wires[i].qps);
    list_init(&nic->paused);
}

void nic_qp_init(struct nic_qp *qp, enum direction direction, uint64_t *passed_tickets)
{
    qp->direction = direction;
    qp->passed_tickets = passed_tickets;
    qp->posted = qp->served = qp->polled = qp->busy_ns = 0;
    list_init(&qp->link);
}

static struct nic_request *request_at(struct nic_qp *qp, uint64_t index)
{
    return &qp->requests[index % NIC_QP_DEPTH];
}

void nic_post(struct nic *nic, struct nic_qp *qp, struct nic_request request, uint64_t now_ns)
{
    assert_true(qp->posted - qp->polled < NIC_QP_DEPTH);
    request.posted_ns = now_ns;
    *request_at(qp, qp->posted++) = request;
    if (!list_is_linked(&qp->link))
        list_append(&nic->wires[nic->arbiter == ARBITER_FIFO ? qp->direction : 0].qps, &qp->link);
}

static struct nic_qp *next_qp(const struct nic *nic, struct wire *wire)
{
    struct nic_qp *next = list_first(&wire->qps, struct nic_qp, link);

    if (nic->arbiter == ARBITER_TURNS)
        return next;
    list_for_each (qp, &wire->qps, struct nic_qp, link) {
        if (request_at(qp, qp->served)->posted_ns < request_at(next, next->served)->posted_ns)
            next = qp;
    }
    return next;
}

static bool must_pause(struct nic_qp *qp)
{
    const struct nic_request *next = request_at(qp, qp->served);

    return next->kind == NIC_WAIT && next->ticket > *qp->passed_tickets;
}

static void send_to_back(struct list *queue, struct nic_qp *qp)
{
    list_remove(&qp->link);
    list_append(queue, &qp->link);
}

/* Returns whether the turn may go on. */
static bool serve_request(struct nic *nic, struct wire *wire, struct nic_qp *qp)
{
    struct nic_request *request = request_at(qp, qp->served++);
    uint64_t time_ns = CONTROL_NS;

    if (request->kind == NIC_TRANSFER) {
        time_ns = max_u64(8 * SECOND * request->size_bytes / nic->rate_bps, TRANSFER_NS);
        qp->busy_ns += time_ns;
    } else if (request->kind == NIC_ENABLE) {
        *qp->passed_tickets = max_u64(*qp->passed_tickets, request->ticket);
        list_for_each (paused, &nic->paused, struct nic_qp, link) {
            if (!must_pause(paused))
                send_to_back(&wire->qps, paused);
        }
    }
    wire->free_ns += time_ns;
    request->done_ns = wire->free_ns + nic->base_rtt_ns;
    return nic->arbiter == ARBITER_TURNS && request->kind == NIC_TRANSFER &&
           request->size_bytes < SMALL_BYTES && qp->served < qp->posted && !must_pause(qp);
}

static void serve_turn(struct nic *nic, struct wire *wire, uint64_t now_ns)
{
    /* The QP that had the last turn goes behind the QPs that became ready during that turn. */
    if (wire->qps.next == wire->last)
        send_to_back(&wire->qps, list_first(&wire->qps, struct nic_qp, link));

    struct nic_qp *qp = next_qp(nic, wire);
    wire->last = &qp->link;
    wire->free_ns = now_ns;
    if (must_pause(qp)) {
        send_to_back(&nic->paused, qp);
        return;
    }
    for (int run = 1; serve_request(nic, wire, qp) && run < SMALL_RUN;)
        run++;
    if (qp->served == qp->posted)
        list_remove(&qp->link);
}

uint64_t nic_run(struct nic *nic, uint64_t now_ns)
{
    uint64_t next_ns = NEVER;

    for (struct wire *wire = nic->wires; wire < nic->wires + ARRAY_SIZE(nic->wires); wire++) {
        if (!list_is_empty(&wire->qps) && wire->free_ns <= now_ns)
            serve_turn(nic, wire, now_ns);
        if (!list_is_empty(&wire->qps))
            next_ns = min_u64(next_ns, wire->free_ns);
    }
    return next_ns;
}

uint64_t nic_completion_ns(struct nic_qp *qp)
{
    while (qp->polled < qp->served && !request_at(qp, qp->polled)->signalled)
        qp->polled++;
    return qp->polled < qp->served ? request_at(qp, qp->polled)->done_ns : NEVER;
}

const struct nic_request *nic_poll(struct nic_qp *qp, uint64_t now_ns)
{
    return nic_completion_ns(qp) <= now_ns ? request_at(qp, qp->polled++) : NULL;
}
