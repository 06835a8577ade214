/* The uverbs commands that create and modify a QP. */
#include <rdma/mlx5-abi.h>

#include "card.h"

int qp_create(struct card_context *context, const struct ib_uverbs_create_qp *command,
              struct ib_uverbs_create_qp_resp *response)
{
    const struct mlx5_ib_create_qp *memory = (const void *)command->driver_data;
    struct object *pd = object_find(context, OBJECT_PD, command->pd_handle);
    struct card_cq *send_cq = object_find(context, OBJECT_CQ, command->send_cq_handle);
    struct card_cq *receive_cq = object_find(context, OBJECT_CQ, command->recv_cq_handle);
    struct card_srq *srq =
        command->is_srq ? object_find(context, OBJECT_SRQ, command->srq_handle) : NULL;

    if (command->qp_type < IBV_QPT_RC || command->qp_type > IBV_QPT_UD)
        return -EOPNOTSUPP;
    if (!pd || !send_cq || !receive_cq || (command->is_srq && !srq) ||
        command->max_send_sge > CARD_MAX_SGES || command->max_recv_sge > CARD_MAX_SGES)
        return -EINVAL;

    struct card_qp *qp = object_create(context, OBJECT_QP, sizeof(*qp), pd);
    if (!qp)
        return -ENOMEM;
    qp->base.user_handle = command->user_handle;
    qp->type = command->qp_type;
    qp->user_index = memory->uidx;
    qp->send_cq = send_cq;
    qp->receive_cq = receive_cq;
    qp->srq = srq;
    send_cq->base.users++;
    receive_cq->base.users++;
    if (srq)
        srq->base.users++;
    /* The send queue follows the receive queue in one buffer. */
    qp->receives = (struct receive_ring){.buffer = memory->buf_addr,
                                         .doorbell_record = memory->db_addr,
                                         .size = memory->rq_wqe_count,
                                         .stride = 1U << memory->rq_wqe_shift};
    qp->send_buffer = memory->buf_addr + (uint64_t)qp->receives.size * qp->receives.stride;
    qp->send_blocks = memory->sq_wqe_count;
    qp->attributes.sq_sig_all = command->sq_sig_all;
    qp->attributes.max_recv_wr = qp->receives.size;
    qp->attributes.max_recv_sge = qp->receives.stride / sizeof(struct mlx5_wqe_data_seg);
    *response = (struct ib_uverbs_create_qp_resp){
        .qp_handle = qp->base.handle,
        .qpn = qp->base.handle,
        .max_send_wr = command->max_send_wr,
        .max_recv_wr = command->max_recv_wr,
        .max_send_sge = command->max_send_sge,
        .max_recv_sge = command->max_recv_sge,
        .max_inline_data = command->max_inline_data,
    };
    ((struct mlx5_ib_create_qp_resp *)response->driver_data)->bfreg_index = CARD_REGISTER;
    return 0;
}

/* Checks the transition, and the attributes that the transition needs. It allows any further
 * attribute. */
static bool is_allowed(const struct card_qp *qp, enum ibv_qp_state to, uint32_t mask)
{
    enum {
        TO_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
        TO_RTR = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
    };
    static const uint32_t needed[][IBV_QPS_RTS] = {
        [IBV_QPT_RC] = {TO_INIT | IBV_QP_ACCESS_FLAGS,
                        TO_RTR | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                        IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                            IBV_QP_MAX_QP_RD_ATOMIC},
        [IBV_QPT_UC] = {TO_INIT | IBV_QP_ACCESS_FLAGS, TO_RTR, IBV_QP_SQ_PSN},
        [IBV_QPT_UD] = {TO_INIT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN},
    };
    enum ibv_qp_state from = qp->attributes.qp_state;

    if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
        return true;
    if (to == from)
        return to == IBV_QPS_INIT || to == IBV_QPS_RTS;
    return to == from + 1 && to <= IBV_QPS_RTS &&
           (mask & needed[qp->type][from]) == needed[qp->type][from];
}

static void store_attributes(struct ib_uverbs_query_qp_resp *attributes,
                             const struct ib_uverbs_modify_qp *command)
{
#define STORE(bit, member) \
    (attributes->member = command->attr_mask & (bit) ? command->member : attributes->member)
    STORE(IBV_QP_AV, dest);
    STORE(IBV_QP_QKEY, qkey);
    STORE(IBV_QP_RQ_PSN, rq_psn);
    STORE(IBV_QP_SQ_PSN, sq_psn);
    STORE(IBV_QP_DEST_QPN, dest_qp_num);
    STORE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
    STORE(IBV_QP_PATH_MTU, path_mtu);
    STORE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
    STORE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    STORE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
    STORE(IBV_QP_PORT, port_num);
    STORE(IBV_QP_TIMEOUT, timeout);
    STORE(IBV_QP_RETRY_CNT, retry_cnt);
    STORE(IBV_QP_RNR_RETRY, rnr_retry);
#undef STORE
}

int qp_modify(struct card_context *context, const struct ib_uverbs_modify_qp *command)
{
    struct card_qp *qp = object_find(context, OBJECT_QP, command->qp_handle);

    if (!qp)
        return -EINVAL;

    enum ibv_qp_state to =
        command->attr_mask & IBV_QP_STATE ? command->qp_state : qp->attributes.qp_state;
    if (!is_allowed(qp, to, command->attr_mask) ||
        ((command->attr_mask & IBV_QP_PORT) && command->port_num != 1))
        return -EINVAL;
    store_attributes(&qp->attributes, command);
    if (to == IBV_QPS_ERR)
        qp_fail(qp);
    qp->attributes.qp_state = to;
    if (to == IBV_QPS_RESET) {
        qp->executed = qp->posted = qp->receives.consumed = 0;
        qp->retry_ns = qp->timeouts = qp->rnr_naks = 0;
        qp->has_received = false;
    }
    return 0;
}
