/*
 * A responder thread. It keeps receives posted, and with --verify checks each message. Each thread
 * has its own QPs, CQ and stats, so nothing is locked.
 */
#include <errno.h>
#include <stdlib.h>

#include "bench/load/pattern.h"
#include "bench/load/worker.h"

#define POLL_BATCH 64

/* The WRs of one ibv_post_recv(). */
struct receive_batch {
    struct ibv_recv_wr *wrs;
    struct ibv_sge *sges;
    uint64_t next_slot;
    bool is_written; /* There is only one slot, so the WRs need not be built again. */
};

static int receives_init(struct receive_batch *receives, const struct plan *plan,
                         struct reason *reason)
{
    *receives = (struct receive_batch){
        .wrs = calloc(plan->receive_list, sizeof(*receives->wrs)),
        .sges = calloc(plan->receive_list * plan->receive_sges, sizeof(*receives->sges)),
    };
    return receives->wrs && receives->sges ? 0 : reason_set(reason, -ENOMEM, "out of memory");
}

static void receives_free(struct receive_batch *receives)
{
    free(receives->wrs);
    free(receives->sges);
}

static void build_wr(const struct load_endpoint *endpoint, struct ibv_recv_wr *wr,
                     struct ibv_sge *sges, uint64_t slot)
{
    struct load_region region = load_endpoint_slot(endpoint, endpoint->regions, slot);
    uint64_t left = endpoint->geometry.slot_bytes, count = endpoint->plan->receive_sges;

    *wr = (struct ibv_recv_wr){.next = wr + 1, .sg_list = sges, .num_sge = (int)count};
    for (; count; count--, sges++) {
        *sges = (struct ibv_sge){region.address, left / count, region.lkey};
        region.address += sges->length;
        left -= sges->length;
    }
}

static int replenish(struct load_endpoint *endpoint, struct receive_batch *receives, uint64_t qp,
                     struct reason *reason)
{
    const struct plan *plan = endpoint->plan;
    struct load_connection *connection = &endpoint->connections[qp];
    struct ibv_recv_wr *bad_wr;

    while (connection->posted + plan->receive_list - connection->completed <= plan->receive_depth) {
        for (uint64_t i = 0; i < plan->receive_list; i++) {
            if (!receives->is_written)
                build_wr(endpoint, &receives->wrs[i], receives->sges + i * plan->receive_sges,
                         plan->verifies
                             ? load_endpoint_inbound_slot(endpoint, qp, connection->posted + i)
                             : receives->next_slot++);
            receives->wrs[i].wr_id = qp;
        }
        receives->wrs[plan->receive_list - 1].next = NULL;
        receives->is_written = plan->mrs * endpoint->geometry.slots_per_mr == 1;
        if (unlikely(errno = ibv_post_recv(connection->qp, receives->wrs, &bad_wr)))
            return adapter_error("ibv_post_recv", reason);
        connection->posted += plan->receive_list;
    }
    return 0;
}

int responder_prepare(struct load_endpoint *endpoint, struct reason *reason)
{
    struct receive_batch receives;
    int error = receives_init(&receives, endpoint->plan, reason);

    for (uint64_t qp = 0; !error && endpoint->geometry.has_receives && qp < endpoint->plan->qps;
         qp++)
        error = replenish(endpoint, &receives, qp, reason);
    receives_free(&receives);
    return error;
}

static bool is_as_sent(const struct load_endpoint *endpoint, const struct ibv_wc *completion)
{
    const struct plan *plan = endpoint->plan;
    uint64_t qp = completion->wr_id, size = completion->byte_len - endpoint->geometry.header_bytes;
    struct load_connection *connection = &endpoint->connections[qp];
    uint8_t *bytes = load_endpoint_bytes(
        endpoint, load_endpoint_inbound_slot(endpoint, qp, connection->completed));

    while (!kind_takes_receive(&plan->kinds[connection->next_request % plan->kind_count]))
        connection->next_request++;

    uint64_t request = connection->next_request++;
    if (plan->transport == TRANSPORT_RC &&
        (size != kind_size(&plan->kinds[request % plan->kind_count]) ||
         ((completion->wc_flags & IBV_WC_WITH_IMM) && completion->imm_data != (uint32_t)request)))
        return false;
    return completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM ||
           (size <= endpoint->geometry.largest_bytes &&
            pattern_check_and_clear(bytes + endpoint->geometry.header_bytes, size,
                                    pattern_seed(plan, qp, request)));
}

static int handle_completion(struct worker_thread *thread, struct receive_batch *receives,
                             const struct ibv_wc *completion)
{
    struct load_endpoint *endpoint = &thread->worker->endpoint;

    if (unlikely(completion->status != IBV_WC_SUCCESS))
        return plan_expects_failures(endpoint->plan)
                   ? 0
                   : reason_set(&thread->reason, -EIO, "a receive completed with: %s",
                                ibv_wc_status_str(completion->status));
    if (endpoint->plan->verifies) {
        thread->stats->checked_payloads++;
        thread->stats->wrong_payloads += !is_as_sent(endpoint, completion);
    }
    thread->stats->received_messages++;
    thread->stats->received_bytes += completion->byte_len - endpoint->geometry.header_bytes;
    endpoint->connections[completion->wr_id].completed++;
    return replenish(endpoint, receives, completion->wr_id, &thread->reason);
}

int responder_run(struct worker_thread *thread)
{
    struct load_endpoint *endpoint = &thread->worker->endpoint;
    struct ibv_wc completions[POLL_BATCH];
    struct receive_batch receives;
    int error = receives_init(&receives, endpoint->plan, &thread->reason);

    /* After the order to stop, drain the CQ, so that messages which have already arrived count. */
    for (bool is_last = false; !error && !is_last;) {
        bool is_stopping = !worker_thread_is_running(thread);
        int count = ibv_poll_cq(endpoint->thread_cqs[thread->index].cq, POLL_BATCH, completions);

        if (unlikely(count < 0))
            error = reason_set(&thread->reason, -EIO, "ibv_poll_cq failed");
        for (int i = 0; !error && i < count; i++)
            error = handle_completion(thread, &receives, &completions[i]);
        is_last = is_stopping && count < POLL_BATCH;
        if (!error && !count && !is_last)
            error = worker_thread_wait(thread, NEVER);
    }
    receives_free(&receives);
    return error;
}

/* On UC any packet may be lost, so a byte is right if it matches the pattern or is still zero. */
void responder_check_writes(const struct load_endpoint *endpoint, struct load_stats *stats)
{
    const struct plan *plan = endpoint->plan;

    for (uint64_t i = 0;
         plan->verifies && plan->transport == TRANSPORT_UC && i < plan->qps * plan->depth; i++) {
        uint64_t qp = i / plan->depth, seed = pattern_seed(plan, qp, i);
        const uint8_t *bytes =
            load_endpoint_bytes(endpoint, load_endpoint_request_slot(endpoint, qp, i));
        bool is_written = false, is_wrong = false;

        for (uint64_t at = 0; at < endpoint->geometry.slot_bytes; at++) {
            is_written |= bytes[at];
            is_wrong |=
                bytes[at] && bytes[at] != (uint8_t)(pattern_word(seed, at - at % 8) >> at % 8 * 8);
        }
        stats->checked_payloads += is_written;
        stats->wrong_payloads += is_wrong;
    }
}
