/*
 * A send WQE that has been copied out of the tenant's ring and checked. The tenant can change the
 * ring at any time, so the engine decides only from the copy. These functions keep no state.
 */
#pragma once

#include "abi/queues.h"
#include "host/nic/memory/mr_lookup.h"
#include "host/nic/verbs/operation.h"

struct send_work {
    struct send_wqe wqe;
    const struct operation *operation;
    uint32_t size;
    /* Points into the ring. No check depends on the payload, so it needs no copy. */
    const uint8_t *inline_data;
    struct ibv_sge sges[LIMIT_SGES];
    /* The trailer, which slow_path_prepare() loads. */
    union {
        struct route route;
        struct operands operands;
        struct binding binding;
        struct flush_scope flush;
    };
};

/*
 * Returns an inline request's payload, or NULL if the length exceeds the QP's limit. `wqe` must be
 * a copy.
 */
static inline uint8_t *send_work_payload(const struct send_wqe *wqe, const struct qp_memory *memory,
                                         uint32_t index, uint32_t inline_limit)
{
    if (wqe->flags & SEND_IN_SLOT)
        return wqe->count <= memory->slots.stride ? ring_entry(&memory->slots, index) : NULL;
    return wqe->count <= inline_limit
               ? (uint8_t *)ring_entry(&memory->send, index) + sizeof(struct send_wqe)
               : NULL;
}

/* Copies and checks the WQE at `index`. `work->wqe` is filled in even if the check fails. */
static inline enum ibv_wc_status send_work_load(struct send_work *work,
                                                const struct qp_memory *memory, uint32_t index,
                                                const struct ibv_qp_cap *capacity)
{
    const struct send_wqe *shared = ring_entry(&memory->send, index);

    copy_once(&work->wqe, shared, sizeof(work->wqe));
    work->operation = operation_find(work->wqe.opcode);
    if (unlikely(!work->operation))
        return IBV_WC_LOC_QP_OP_ERR;

    if (work->wqe.flags & IBV_SEND_INLINE) {
        work->inline_data = send_work_payload(&work->wqe, memory, index, capacity->max_inline_data);
        if (unlikely(!work->inline_data || operation_is_read(work->operation)))
            return IBV_WC_LOC_QP_OP_ERR;
        work->size = work->wqe.count;
        return IBV_WC_SUCCESS;
    }
    if (unlikely(work->wqe.count > capacity->max_send_sge))
        return IBV_WC_LOC_QP_OP_ERR;

    uint64_t size =
        mr_lookup_load_sges(work->sges, (const struct ibv_sge *)(shared + 1), work->wqe.count);
    work->inline_data = NULL;
    work->size = size;
    return likely(size <= LIMIT_MESSAGE_BYTES) ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR;
}

/* Fills in all of `message` except the PSNs and the SRQ number. */
static inline void send_work_describe(const struct send_work *work, struct message *message)
{
    message->operation = work->operation;
    message->remote = (struct ibv_sge){
        .addr = work->wqe.remote_address, .length = work->size, .lkey = work->wqe.rkey};
    message->immediate = work->wqe.immediate;
    message->solicited = work->wqe.flags & IBV_SEND_SOLICITED;
}
