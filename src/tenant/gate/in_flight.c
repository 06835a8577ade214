#include "tenant/gate/in_flight.h"

/* No device is faster than this, though a coarse timestamp can suggest so. */
#define SHORTEST_DELAY_NS 200

void in_flight_add(struct gate_qp *qp, struct gate_record *record, uint64_t now_ns)
{
    struct gate_cq *cq = qp->setup.cq;
    enum direction direction = record->flags & RECORD_INBOUND;

    record->submitted_ns = now_ns;
    qp->submitted += record->span;
    cq->in_flight += record->span;
    cq->in_flight_cost += record->cost;
    if (!qp->port)
        return;
    report_of(qp->port)->directions[direction].posted_cost += record->cost;
    if (!(record->flags & RECORD_TIMED))
        return;

    if (qp->timed_in_flight == 0)
        qp->progress_ns = now_ns;
    qp->timed_in_flight += record->span;
    qp->timed_cost[direction] += record->cost;
    if (!qp->is_overdue) {
        qp->port->run_queues[direction].in_flight_cost += record->cost;
        cq->timed_in_flight += record->span;
    }
    if (!list_is_linked(&cq->busy_link))
        list_append(&qp->gate->busy_cqs, &cq->busy_link);
}

void in_flight_set_overdue(struct gate_qp *qp, bool is_overdue)
{
    int sign = is_overdue ? -1 : 1;

    if (qp->is_overdue == is_overdue)
        return;
    qp->is_overdue = is_overdue;
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
        qp->port->run_queues[direction].in_flight_cost += sign * qp->timed_cost[direction];
    qp->setup.cq->timed_in_flight += sign * qp->timed_in_flight;
}

void in_flight_move(struct gate_qp *qp, struct gate_port *port)
{
    for (uint32_t index = qp->retired; index != qp->submitted;) {
        const struct gate_record *record = record_at(qp, index);

        report_of(qp->port)->directions[record->flags & RECORD_INBOUND].posted_cost -= record->cost;
        report_of(port)->directions[record->flags & RECORD_INBOUND].posted_cost += record->cost;
        index += record->span;
    }
    for (enum direction direction = 0; direction < DIRECTION_COUNT && !qp->is_overdue;
         direction++) {
        qp->port->run_queues[direction].in_flight_cost -= qp->timed_cost[direction];
        port->run_queues[direction].in_flight_cost += qp->timed_cost[direction];
    }
}

/*
 * Keeps the epoch's least delay for each class of cost. The governor detects queueing from those.
 */
static void note_delay(struct gate_port *port, const struct gate_record *last, uint64_t group_cost,
                       uint64_t done_ns)
{
    struct direction_report *report = &report_of(port)->directions[last->flags & RECORD_INBOUND];
    uint32_t *least_ns =
        &report->least_delay_ns[min_u64(63 - __builtin_clzll(group_cost), DELAY_CLASSES - 1)];
    uint32_t delay_ns = clamp_u64(max_u64(done_ns, last->submitted_ns) - last->submitted_ns,
                                  SHORTEST_DELAY_NS, UINT32_MAX);

    if (!*least_ns || delay_ns < *least_ns)
        *least_ns = delay_ns;
}

void in_flight_retire(struct gate_qp *qp, uint32_t end, const struct gate_completion *success,
                      uint64_t now_ns)
{
    uint64_t costs[DIRECTION_COUNT] = {0}, timed_costs[DIRECTION_COUNT] = {0};
    const struct gate_record *last_timed = NULL;
    struct gate_cq *cq = qp->setup.cq;
    uint32_t timed = 0;

    for (uint32_t index = qp->retired; index != end;) {
        const struct gate_record *record = record_at(qp, index);

        costs[record->flags & RECORD_INBOUND] += record->cost;
        if (record->flags & RECORD_TIMED) {
            timed += record->span;
            timed_costs[record->flags & RECORD_INBOUND] += record->cost;
            last_timed = record->cost ? record : last_timed;
        }
        index += record->span;
    }
    cq->in_flight -= end - qp->retired;
    cq->in_flight_cost -= costs[DIRECTION_OUT] + costs[DIRECTION_IN];
    qp->retired = end;
    if (!qp->port)
        return;

    /* Any completion shows that the QP is moving, so what it still has in flight counts again. */
    in_flight_set_overdue(qp, false);
    qp->progress_ns = now_ns;
    if (list_is_linked(&qp->timed_link)) {
        list_remove(&qp->timed_link);
        list_append(&qp->port->timed, &qp->timed_link);
    }
    qp->timed_in_flight -= timed;
    cq->timed_in_flight -= timed;
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
        report_of(qp->port)->directions[direction].completed_cost += costs[direction];
        qp->timed_cost[direction] -= timed_costs[direction];
        qp->port->run_queues[direction].in_flight_cost -= timed_costs[direction];
    }
    if (last_timed && success)
        note_delay(qp->port, last_timed, timed_costs[DIRECTION_OUT] + timed_costs[DIRECTION_IN],
                   success->done_ns ? success->done_ns : now_ns);
}
