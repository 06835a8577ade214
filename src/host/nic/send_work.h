/* A send WQE, copied out of the tenant's ring and checked. */
#pragma once

#include "abi/queues.h"
#include "host/nic/operation.h"
#include "host/nic/reach.h"

struct send_work {
    struct send_wqe wqe;
    const struct operation *operation;
    uint32_t size;
    const uint8_t *inline_data; /* Still in the ring, since nothing depends on its value. */
    struct ibv_sge sges[LIMIT_SGES];
    /* The trailer, which detour_prepare() loads. */
    union {
        struct route route;
        struct operands operands;
        struct binding binding;
    };
};

/* Whatever the status, `work->wqe` is filled in. */
static inline enum ibv_wc_status send_work_load(struct send_work *work,
                                                const struct send_wqe *shared,
                                                const struct ibv_qp_cap *capacity)
{
    copy_once(&work->wqe, shared, sizeof(work->wqe));
    work->operation = operation_find(work->wqe.opcode);
    if (unlikely(!work->operation))
        return IBV_WC_LOC_QP_OP_ERR;

    if (work->wqe.flags & IBV_SEND_INLINE) {
        if (unlikely(work->wqe.count > capacity->max_inline_data ||
                     operation_is_read(work->operation)))
            return IBV_WC_LOC_QP_OP_ERR;
        work->inline_data = (const uint8_t *)(shared + 1);
        work->size = work->wqe.count;
        return IBV_WC_SUCCESS;
    }
    if (unlikely(work->wqe.count > capacity->max_send_sge))
        return IBV_WC_LOC_QP_OP_ERR;

    uint64_t size = sges_load(work->sges, (const struct ibv_sge *)(shared + 1), work->wqe.count);
    work->inline_data = NULL;
    work->size = size;
    return likely(size <= LIMIT_MESSAGE_BYTES) ? IBV_WC_SUCCESS : IBV_WC_LOC_LEN_ERR;
}

/* Fills in all of `message` but its PSNs. */
static inline void send_work_describe(const struct send_work *work, struct message *message)
{
    message->operation = work->operation;
    message->remote = (struct ibv_sge){
        .addr = work->wqe.remote_address, .length = work->size, .lkey = work->wqe.rkey};
    message->immediate = work->wqe.immediate;
    message->solicited = work->wqe.flags & IBV_SEND_SOLICITED;
}
