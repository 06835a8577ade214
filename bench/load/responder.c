/* A thread that keeps receives posted, and checks what comes. */
#include <errno.h>
#include <stdlib.h>

#include "bench/load/pattern.h"
#include "bench/load/worker.h"

#define POLLED_AT_ONCE 64

/* One post's worth of receives. */
struct receives {
    struct ibv_recv_wr *wrs;
    struct ibv_sge *sges;
    uint64_t next_slot;
    bool is_written; /* Once for all, since there is only one slot. */
};

static int receives_init(struct receives *receives, const struct plan *plan, struct reason *reason)
{
    *receives = (struct receives){
        .wrs = calloc(plan->receive_list, sizeof(*receives->wrs)),
        .sges = calloc(plan->receive_list * plan->receive_sges, sizeof(*receives->sges)),
    };
    return receives->wrs && receives->sges ? 0 : reason_set(reason, -ENOMEM, "out of memory");
}

static void receives_free(struct receives *receives)
{
    free(receives->wrs);
    free(receives->sges);
}

static void describe(const struct station *station, struct ibv_recv_wr *wr, struct ibv_sge *sges,
                     uint64_t slot)
{
    struct load_region region = station_slot(station, station->regions, slot);
    uint64_t left = station->geometry.slot_bytes, count = station->plan->receive_sges;

    *wr = (struct ibv_recv_wr){.next = wr + 1, .sg_list = sges, .num_sge = (int)count};
    for (; count; count--, sges++) {
        *sges = (struct ibv_sge){region.address, left / count, region.lkey};
        region.address += sges->length;
        left -= sges->length;
    }
}

static int replenish(struct station *station, struct receives *receives, uint64_t qp,
                     struct reason *reason)
{
    const struct plan *plan = station->plan;
    struct load_connection *connection = &station->connections[qp];
    struct ibv_recv_wr *refused;

    while (connection->posted + plan->receive_list - connection->completed <= plan->receive_depth) {
        for (uint64_t i = 0; i < plan->receive_list; i++) {
            if (!receives->is_written)
                describe(station, &receives->wrs[i], receives->sges + i * plan->receive_sges,
                         plan->verifies ? station_inbound_slot(station, qp, connection->posted + i)
                                        : receives->next_slot++);
            receives->wrs[i].wr_id = qp;
        }
        receives->wrs[plan->receive_list - 1].next = NULL;
        receives->is_written = plan->mrs * station->geometry.slots_per_mr == 1;
        if (unlikely(errno = ibv_post_recv(connection->qp, receives->wrs, &refused)))
            return adapter_blame("ibv_post_recv", reason);
        connection->posted += plan->receive_list;
    }
    return 0;
}

int responder_prepare(struct station *station, struct reason *reason)
{
    struct receives receives;
    int error = receives_init(&receives, station->plan, reason);

    for (uint64_t qp = 0; !error && station->geometry.has_receives && qp < station->plan->qps; qp++)
        error = replenish(station, &receives, qp, reason);
    receives_free(&receives);
    return error;
}

static bool is_as_sent(const struct station *station, const struct ibv_wc *completion)
{
    const struct plan *plan = station->plan;
    uint64_t qp = completion->wr_id, size = completion->byte_len - station->geometry.header_bytes;
    struct load_connection *connection = &station->connections[qp];
    uint8_t *bytes =
        station_bytes(station, station_inbound_slot(station, qp, connection->completed));

    while (!kind_takes_receive(&plan->kinds[connection->next_request % plan->kind_count]))
        connection->next_request++;

    uint64_t request = connection->next_request++;
    if (plan->transport == TRANSPORT_RC &&
        (size != kind_size(&plan->kinds[request % plan->kind_count]) ||
         ((completion->wc_flags & IBV_WC_WITH_IMM) && completion->imm_data != (uint32_t)request)))
        return false;
    return completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM ||
           (size <= station->geometry.largest_bytes &&
            pattern_take(bytes + station->geometry.header_bytes, size,
                         pattern_seed(plan, qp, request)));
}

static int take(struct shift *shift, struct receives *receives, const struct ibv_wc *completion)
{
    struct station *station = &shift->worker->station;

    if (unlikely(completion->status != IBV_WC_SUCCESS))
        return plan_expects_failures(station->plan)
                   ? 0
                   : reason_set(&shift->reason, -EIO, "a receive completed with: %s",
                                ibv_wc_status_str(completion->status));
    if (station->plan->verifies) {
        shift->tally->checked_payloads++;
        shift->tally->wrong_payloads += !is_as_sent(station, completion);
    }
    shift->tally->received_messages++;
    shift->tally->received_bytes += completion->byte_len - station->geometry.header_bytes;
    station->connections[completion->wr_id].completed++;
    return replenish(station, receives, completion->wr_id, &shift->reason);
}

int responder_run(struct shift *shift)
{
    struct station *station = &shift->worker->station;
    struct ibv_wc completions[POLLED_AT_ONCE];
    struct receives receives;
    int error = receives_init(&receives, station->plan, &shift->reason);

    /* What has come by the time that it is told to stop still counts. */
    for (bool is_last = false; !error && !is_last;) {
        bool is_stopping = !shift_goes_on(shift);
        int count = ibv_poll_cq(station->desks[shift->index].cq, POLLED_AT_ONCE, completions);

        if (unlikely(count < 0))
            error = reason_set(&shift->reason, -EIO, "ibv_poll_cq failed");
        for (int i = 0; !error && i < count; i++)
            error = take(shift, &receives, &completions[i]);
        is_last = is_stopping && count < POLLED_AT_ONCE;
        if (!error && !count && !is_last)
            error = shift_rest(shift, NEVER);
    }
    receives_free(&receives);
    return error;
}

/* Any packet may be lost, so a byte is right if it is the pattern's or was never written. */
void responder_check_writes(const struct station *station, struct tally *tally)
{
    const struct plan *plan = station->plan;

    for (uint64_t i = 0;
         plan->verifies && plan->transport == TRANSPORT_UC && i < plan->qps * plan->depth; i++) {
        uint64_t qp = i / plan->depth, seed = pattern_seed(plan, qp, i);
        const uint8_t *bytes = station_bytes(station, station_request_slot(station, qp, i));
        bool is_written = false, is_wrong = false;

        for (uint64_t at = 0; at < station->geometry.slot_bytes; at++) {
            is_written |= bytes[at];
            is_wrong |=
                bytes[at] && bytes[at] != (uint8_t)(pattern_word(seed, at - at % 8) >> at % 8 * 8);
        }
        tally->checked_payloads += is_written;
        tally->wrong_payloads += is_wrong;
    }
}
