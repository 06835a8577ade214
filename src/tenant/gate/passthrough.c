#include "tenant/gate/passthrough.h"

#include "tenant/gate/in_flight.h"
#include "tenant/gate/schedule.h"

/* Counts as in flight the `count` requests that the device has accepted. Returns their size. */
static uint64_t commit(struct gate_qp *qp, uint32_t count, uint8_t flags, uint64_t now_ns)
{
    uint32_t end = qp->submitted + count;
    uint64_t size = 0, read_bytes = 0;

    while (qp->submitted != end) {
        struct gate_record *record = record_at(qp, qp->submitted);

        record->flags |= flags;
        size += record->size;
        read_bytes += record->flags & RECORD_INBOUND ? record->size : 0;
        in_flight_add(qp, record, now_ns);
    }
    qp->issued += count;
    if (qp->port) {
        report_of(qp->port)->posted_bytes += size;
        report_of(qp->port)->read_bytes += read_bytes;
    }
    return size;
}

/* Like commit(), for requests that were never held. */
static void commit_new(struct gate_qp *qp, uint32_t count, uint8_t flags, uint64_t now_ns)
{
    uint64_t size = commit(qp, count, flags, now_ns);

    qp->posted += count;
    if (qp->port) {
        report_of(qp->port)->requests += count;
        report_of(qp->port)->requested_bytes += size;
    }
}

struct list_summary {
    uint32_t count;
    uint32_t largest_size;
    uint64_t cost;
    bool ends_signalled;
    bool is_one_way; /* All of its requests have the same direction. */
};

/*
 * Writes a record for each run of the list before `end`. A run is a series of requests with one
 * opcode, of which only the last may be signalled. Returns false if the list cannot be passed
 * through. The records count only after commit().
 */
static bool record_runs(struct gate_qp *qp, const struct ibv_send_wr *wr,
                        const struct ibv_send_wr *end, uint32_t room, struct list_summary *summary)
{
    const uint32_t max_sges = qp->setup.capacity.max_send_sge;
    uint32_t count = 0;

    *summary = (struct list_summary){.is_one_way = true};
    while (wr != end) {
        const enum ibv_wr_opcode opcode = wr->opcode;
        const uint32_t first = count, cost_each = cost_of(wr, 0);
        enum direction direction = direction_of(wr);
        uint64_t size = 0, largest = summary->largest_size;
        bool is_signalled;

        do {
            if (unlikely(count++ == room || (uint32_t)wr->num_sge > max_sges ||
                         is_own_id(wr->wr_id)))
                return false;

            uint64_t own_size = likely(wr->num_sge == 1) ? wr->sg_list->length : request_size(wr);
            size += own_size;
            largest = max_u64(largest, own_size);
            is_signalled = wr->send_flags & IBV_SEND_SIGNALED;
            wr = wr->next;
        } while (!is_signalled && wr != end && wr->opcode == opcode);

        uint64_t cost = size + (uint64_t)(count - first) * cost_each;
        if (unlikely(cost > 2 * GIB || count - first > UINT16_MAX))
            return false;
        *record_at(qp, qp->submitted + first) = (struct gate_record){
            .request = qp->issued + count - 1,
            .size = size,
            .cost = cost,
            .span = count - first,
            .flags = direction | RECORD_PASSTHROUGH | (is_signalled ? RECORD_VISIBLE : 0),
        };
        summary->is_one_way &= direction == (record_at(qp, qp->submitted)->flags & RECORD_INBOUND);
        summary->largest_size = largest;
        summary->cost += cost;
        summary->ends_signalled = is_signalled;
    }
    summary->count = count;
    return true;
}

/*
 * Under a policy, a list passes only if it is short, its requests are small, and it ends in a
 * signalled request, whose completion will reopen the window.
 */
static bool is_one_unit(const struct list_summary *summary)
{
    return summary->ends_signalled && summary->is_one_way && summary->count <= SHORT_LIST &&
           summary->largest_size < SMALL_REQUEST_BYTES;
}

uint64_t passthrough_held_list(struct gate_batch *batch)
{
    struct gate_qp *qp = batch->qp;
    struct held_request *first = held_at(qp, qp->issued);
    struct ibv_send_wr *refused = NULL;
    uint32_t room = min_u64(device_room(qp) - 1, SHORT_LIST);
    struct list_summary summary;

    if (!first->wr.next || first->size >= SMALL_REQUEST_BYTES || qp->has_failed ||
        !record_runs(qp, &first->wr, NULL, room, &summary) || !is_one_unit(&summary))
        return 0;
    batch_flush(batch);
    /* Refused requests stay held. batch_flush() will then complete them in error. */
    if (qp->gate->device->post(qp->setup.device, &first->wr, &refused))
        record_runs(qp, &first->wr, refused ? refused : &first->wr, room, &summary);
    charge_caps(qp->port, commit(qp, summary.count, RECORD_TIMED, batch->now_ns), summary.count,
                batch->now_ns);
    qp->last_passthrough = qp->issued - 1;
    qp->gate->held -= summary.count;
    report_of(qp->port)->held_requests -= summary.count;
    return summary.cost;
}

static bool record_new_list(struct gate_qp *qp, const struct ibv_send_wr *list,
                            struct list_summary *summary)
{
    return list && qp->is_ready && !qp->has_failed && !qp->setup.signals_all &&
           record_runs(qp, list, NULL, min_u64(gate_qp_room(qp), device_room(qp)), summary);
}

/* Returns the device's error. `summary` then describes the requests that the device has taken. */
static int post_new_list(struct gate_qp *qp, struct ibv_send_wr **next,
                         struct list_summary *summary)
{
    struct ibv_send_wr *list = *next, *refused = NULL;
    int error = qp->gate->device->post(qp->setup.device, list, &refused);

    *next = error ? (refused ? refused : list) : NULL;
    if (unlikely(error))
        record_runs(qp, list, *next, summary->count, summary);
    qp->last_passthrough = qp->posted + summary->count - 1;
    return error;
}

bool passthrough_untimed(struct gate_qp *qp, struct ibv_send_wr **next, uint64_t max_cost,
                         int *error)
{
    struct list_summary summary;

    if (!record_new_list(qp, *next, &summary) || summary.cost > max_cost)
        return false;
    *error = post_new_list(qp, next, &summary);
    commit_new(qp, summary.count, 0, 0);
    return true;
}

bool passthrough_timed(struct gate_qp *qp, struct ibv_send_wr **next, uint64_t now_ns, int *error)
{
    enum direction direction = direction_of(*next);
    struct list_summary summary;

    if (!schedule_allows_passthrough(qp, direction, now_ns) ||
        !record_new_list(qp, *next, &summary) || !is_one_unit(&summary))
        return false;
    *error = post_new_list(qp, next, &summary);
    commit_new(qp, summary.count, summary.ends_signalled ? RECORD_TIMED : 0, now_ns);
    if (summary.ends_signalled)
        schedule_note_passthrough(qp, direction, summary.cost, now_ns);
    return true;
}

int passthrough_copies(struct gate_qp *qp, struct ibv_send_wr **next, uint32_t max_count)
{
    struct ibv_send_wr copies[BATCH_REQUESTS], *refused = NULL;
    struct ibv_send_wr *wr = *next;
    uint32_t count = 0;

    max_count = min_u64(max_count, min_u64(gate_qp_room(qp), device_room(qp)));
    do {
        struct ibv_send_wr *copy = &copies[count];
        bool has_valid_sges = (uint32_t)wr->num_sge <= qp->setup.capacity.max_send_sge;
        uint64_t size = has_valid_sges ? request_size(wr) : 0;

        *copy = *wr;
        copy->wr_id = OWN_ID | (qp->submitted + count);
        copy->next = copy + 1;
        copy->send_flags = flags_of(qp, wr);
        *record_at(qp, qp->submitted + count) = (struct gate_record){
            .wr_id = wr->wr_id,
            .request = qp->posted + count,
            .size = size,
            .cost = cost_of(wr, size),
            .span = 1,
            .flags = direction_of(wr) | (copy->send_flags & IBV_SEND_SIGNALED ? RECORD_VISIBLE : 0),
        };
        wr = wr->next;
    } while (++count < max_count && wr);
    copies[count - 1].next = NULL;

    int error = qp->gate->device->post(qp->setup.device, copies, &refused);
    if (unlikely(error)) {
        count = refused ? refused - copies : 0;
        wr = *next;
        for (uint32_t i = 0; wr && i < count; i++)
            wr = wr->next;
    }
    commit_new(qp, count, 0, 0);
    *next = wr;
    return error;
}
