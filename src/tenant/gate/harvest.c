/* Completions: from the device, through the windows' accounts, to the program. */
#include <stdlib.h>

#include "tenant/gate/internal.h"

#define HARVEST_AT_ONCE 16

int gate_cq_resize(struct gate_cq *cq, uint32_t depth)
{
    uint32_t waiting = cq->tail - cq->head;
    uint32_t capacity = round_up_power_of_two(max_u64(depth, waiting));
    struct gate_entry *entries = calloc(capacity, sizeof(*entries));

    if (!entries)
        return -ENOMEM;
    for (uint32_t i = 0; i < waiting; i++)
        entries[i] = cq->entries[(cq->head + i) & cq->mask];
    if (!cq->entries)
        list_init(&cq->busy_link);
    free(cq->entries);
    cq->entries = entries;
    cq->mask = capacity - 1;
    cq->head = 0;
    cq->tail = waiting;
    return 0;
}

void gate_cq_destroy(struct gate_cq *cq)
{
    if (cq->entries)
        list_remove(&cq->busy_link);
    free(cq->entries);
    *cq = (struct gate_cq){0};
}

static uint32_t free_entries(const struct gate_cq *cq)
{
    return cq->mask + 1 - (cq->tail - cq->head);
}

static void show(struct gate_qp *qp, const struct gate_record *record,
                 const struct gate_completion *completion)
{
    struct gate_cq *cq = qp->setup.cq;
    struct gate_entry *entry = &cq->entries[cq->tail++ & cq->mask];
    bool is_error = completion->wc.status != IBV_WC_SUCCESS;

    *entry = (struct gate_entry){.completion = *completion, .qp = qp, .request = record->request};
    entry->completion.wc.wr_id = record->wr_id;
    if ((record->flags & RECORD_SPLIT) && !is_error)
        entry->completion.wc.byte_len = record->request_size;
    if (cq->arming == GATE_ARMED || (cq->arming == GATE_ARMED_FOR_ERRORS && is_error)) {
        cq->arming = GATE_UNARMED;
        cq->announcements += qp->gate->device->announce(cq);
    }
}

/* The first piece to fail speaks for its request. The QP is then given all the rest, to flush. */
static void show_error(struct gate_qp *qp, const struct gate_record *record,
                       const struct gate_completion *completion)
{
    qp->is_ready = false;
    if ((record->flags & RECORD_INTERNAL) || (qp->has_reported && record->request == qp->reported))
        return;
    qp->has_reported = true;
    qp->reported = record->request;
    if (record->request == qp->issued && holds_requests(qp)) {
        qp->offset = 0;
        qp->issued++;
        qp->gate->held--;
        report_of(qp->port)->held_requests--;
    }
    if (qp->port)
        report_of(qp->port)->error_completions++;
    show(qp, record, completion);
}

void complete_as_failed(struct gate_qp *qp, const struct gate_record *record)
{
    struct gate_completion completion = {
        .wc = {.status = IBV_WC_FATAL_ERR, .qp_num = qp->setup.device->qp_num}};

    if (free_entries(qp->setup.cq))
        show_error(qp, record, &completion);
}

static void note_delay(struct gate_port *port, const struct gate_record *last, uint64_t group_cost,
                       uint64_t now_ns)
{
    struct direction_report *report = &report_of(port)->directions[last->flags & RECORD_INBOUND];
    uint32_t *least_ns =
        &report->least_delay_ns[min_u64(63 - __builtin_clzll(group_cost), DELAY_CLASSES - 1)];
    uint32_t delay_ns = clamp_u64(now_ns - last->given_ns, 1, UINT32_MAX);

    if (!*least_ns || delay_ns < *least_ns)
        *least_ns = delay_ns;
}

/* Any completion shows that the QP is moving, so what it still has in flight counts again. */
static void note_progress(struct gate_qp *qp, uint64_t now_ns)
{
    if (qp->is_overdue) {
        qp->is_overdue = false;
        for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
            qp->port->lanes[direction].in_flight_cost += qp->timed_cost[direction];
        qp->setup.cq->timed_in_flight += qp->timed_in_flight;
    }
    qp->progress_ns = now_ns;
    list_remove(&qp->timed_link);
}

/* Takes every device request before `end` off the books, and times them as a group. */
static void retire(struct gate_qp *qp, uint32_t end, bool succeeded, uint64_t now_ns)
{
    uint64_t costs[DIRECTION_COUNT] = {0}, timed_costs[DIRECTION_COUNT] = {0};
    const struct gate_record *last_timed = NULL;
    struct gate_cq *cq = qp->setup.cq;
    uint32_t timed = 0;

    for (uint32_t index = qp->done; index != end; index++) {
        const struct gate_record *record = record_at(qp, index);

        costs[record->flags & RECORD_INBOUND] += record->cost;
        if (record->flags & RECORD_TIMED) {
            timed++;
            timed_costs[record->flags & RECORD_INBOUND] += record->cost;
            last_timed = record->cost ? record : last_timed;
        }
    }
    cq->in_flight -= end - qp->done;
    cq->in_flight_cost -= costs[DIRECTION_OUT] + costs[DIRECTION_IN];
    qp->done = end;
    if (!qp->port)
        return;

    if (qp->timed_in_flight)
        note_progress(qp, now_ns);
    qp->timed_in_flight -= timed;
    cq->timed_in_flight -= timed;
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
        report_of(qp->port)->directions[direction].completed_cost += costs[direction];
        qp->timed_cost[direction] -= timed_costs[direction];
        qp->port->lanes[direction].in_flight_cost -= timed_costs[direction];
    }
    if (last_timed && succeeded)
        note_delay(qp->port, last_timed, timed_costs[DIRECTION_OUT] + timed_costs[DIRECTION_IN],
                   now_ns);
}

static void collect(struct gate *gate, const struct gate_completion *completion, uint64_t now_ns)
{
    uint64_t wr_id = completion->wc.wr_id;
    uint32_t index = (uint32_t)wr_id;
    struct gate_qp *qp = table_get(&gate->qps, (wr_id >> 32) % GATE_HANDLES);
    bool succeeded = completion->wc.status == IBV_WC_SUCCESS;

    /* Some devices keep the completions of a QP that has been reset or destroyed. */
    if (!qp || qp->cookie != wr_id - index || index - qp->done >= qp->given - qp->done)
        return;

    const struct gate_record *record = record_at(qp, index);
    retire(qp, index + 1, succeeded, max_u64(now_ns, completion->seen_ns));
    if (unlikely(!succeeded))
        show_error(qp, record, completion);
    else if (record->flags & RECORD_VISIBLE)
        show(qp, record, completion);

    if (unlikely(!qp->is_ready))
        gate_qp_hurry(qp, now_ns);
    else if (qp->is_busy)
        schedule_review(qp);
}

void gate_harvest(struct gate *gate, struct gate_cq *cq, uint64_t now_ns)
{
    struct gate_completion completions[HARVEST_AT_ONCE];
    int most, count;

    /* If the program lets its CQ fill, completions wait in the device's, which is the larger. */
    do {
        most = (int)min_u64(HARVEST_AT_ONCE, free_entries(cq));
        count = cq->in_flight && most ? gate->device->poll(cq->device, most, completions) : 0;
        for (int i = 0; i < count; i++)
            collect(gate, &completions[i], now_ns);
    } while (count > 0 && count == most);
    cq->has_failed |= count < 0;
    if (!cq->in_flight)
        list_remove(&cq->busy_link);
}

int gate_take(struct gate_cq *cq, int most, struct gate_completion *completions)
{
    int count = 0;

    while (count < most && cq->head != cq->tail && !cq->announcements) {
        const struct gate_entry *entry = &cq->entries[cq->head++ & cq->mask];

        if (entry->qp) {
            completions[count++] = entry->completion;
            entry->qp->polled = entry->request + 1;
        }
    }
    return count;
}

void harvest_discard(struct gate_qp *qp)
{
    struct gate_cq *cq = qp->setup.cq;

    retire(qp, qp->given, false, qp->progress_ns);
    for (uint32_t index = cq->head; index != cq->tail; index++) {
        if (cq->entries[index & cq->mask].qp == qp)
            cq->entries[index & cq->mask].qp = NULL;
    }
}
