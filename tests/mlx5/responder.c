/* Executes a message at the QP that receives it, and fails QPs. */
#include "card.h"

#define MAX_RECEIVE_SEGMENTS 32
#define HAS_GRH (1U << 28)

/* A receive WQE that has been taken from its queue. */
struct receive {
    uint16_t wqe_counter;
    uint32_t count;
    struct mlx5_wqe_data_seg segments[MAX_RECEIVE_SEGMENTS];
};

static uint16_t count_posted(const struct receive_ring *ring, pid_t pid)
{
    __be32 posted;

    return ring->size && memory_read(pid, ring->doorbell_record, &posted, sizeof(posted))
               ? be32toh(posted) - ring->consumed
               : 0;
}

/* Returns false if no receive is posted. */
static bool take_receive(struct card_qp *qp, struct receive *receive)
{
    struct card_srq *srq = qp->srq;
    struct receive_ring *ring = srq ? &srq->ring : &qp->receives;
    pid_t pid = qp->base.context->pid;
    uint16_t posted = count_posted(ring, pid);
    size_t link_size = srq ? sizeof(struct mlx5_wqe_srq_next_seg) : 0;

    if (!posted)
        return false;
    receive->wqe_counter = srq ? srq->next_index : ring->consumed;
    receive->count = (ring->stride - link_size) / sizeof(*receive->segments);
    ring->consumed++;

    uint64_t wqe =
        ring->buffer + (uint64_t)(receive->wqe_counter & (ring->size - 1)) * ring->stride;
    struct mlx5_wqe_srq_next_seg link = {0};
    memory_read(pid, wqe + link_size, receive->segments, ring->stride - link_size);
    if (!srq)
        return true;
    memory_read(pid, wqe, &link, sizeof(link));
    srq->next_index = be16toh(link.next_wqe_index);
    if (posted <= srq->limit) {
        srq->limit = 0;
        event_raise_async(&srq->base, IBV_EVENT_SRQ_LIMIT_REACHED);
    }
    return true;
}

void qp_complete_in_error(struct card_qp *qp, uint8_t cqe_opcode, uint16_t wqe_counter,
                          uint8_t syndrome)
{
    struct mlx5_err_cqe error = {.srqn = htobe32(qp->user_index),
                                 .syndrome = syndrome,
                                 .s_wqe_opcode_qpn = htobe32(qp->base.handle),
                                 .wqe_counter = htobe16(wqe_counter),
                                 .op_own = cqe_opcode << 4};
    struct mlx5_cqe64 cqe;

    memcpy(&cqe, &error, sizeof(cqe));
    cq_push(cqe_opcode == MLX5_CQE_REQ_ERR ? qp->send_cq : qp->receive_cq, cqe, false);
}

void responder_flush(struct card_qp *qp)
{
    struct receive receive;

    while (!qp->srq && take_receive(qp, &receive))
        qp_complete_in_error(qp, MLX5_CQE_RESP_ERR, receive.wqe_counter,
                             MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
}

void qp_fail(struct card_qp *qp)
{
    if (qp->srq && qp->attributes.qp_state != IBV_QPS_ERR)
        event_raise_async(&qp->base, IBV_EVENT_QP_LAST_WQE_REACHED);
    qp->attributes.qp_state = IBV_QPS_ERR;
    qp->retry_ns = 0;
    responder_flush(qp);
}

/* UC drops a bad request, and RC fails both QPs. */
static int refuse(struct card_qp *qp, uint8_t syndrome)
{
    if (qp->type == IBV_QPT_RC) {
        event_raise_async(&qp->base, syndrome == MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR
                                         ? IBV_EVENT_QP_ACCESS_ERR
                                         : IBV_EVENT_QP_REQ_ERR);
        qp_fail(qp);
    }
    return syndrome;
}

/* Returns the syndrome of the receive's CQE. */
static uint8_t scatter(const struct card_qp *qp, const struct receive *receive,
                       const uint8_t *bytes, uint64_t size)
{
    const struct object *pd = qp->srq ? qp->srq->base.pd : qp->base.pd;

    for (uint32_t i = 0;
         size && i < receive->count && be32toh(receive->segments[i].lkey) != MLX5_INVALID_LKEY;
         i++) {
        const struct mlx5_wqe_data_seg *segment = &receive->segments[i];
        struct card_span span;

        if (!memory_translate(pd, be32toh(segment->lkey), be64toh(segment->addr),
                              min_u64(be32toh(segment->byte_count), size), IBV_ACCESS_LOCAL_WRITE,
                              &span) ||
            !memory_write(span.pid, span.address, bytes, span.size))
            return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
        bytes += span.size;
        size -= span.size;
    }
    return size ? MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR : 0;
}

static void complete_receive(struct card_qp *qp, const struct card_message *message,
                             const struct receive *receive, uint32_t size)
{
    uint8_t opcode = message->opcode == MLX5_OPCODE_SEND       ? MLX5_CQE_RESP_SEND
                     : message->opcode == MLX5_OPCODE_SEND_IMM ? MLX5_CQE_RESP_SEND_IMM
                                                               : MLX5_CQE_RESP_WR_IMM;
    struct mlx5_cqe64 cqe = {
        .srqn_uidx = htobe32(qp->user_index),
        .imm_inval_pkey = opcode == MLX5_CQE_RESP_SEND ? 0 : message->immediate,
        .byte_cnt = htobe32(size),
        .sop_drop_qpn = htobe32(qp->base.handle),
        .wqe_counter = htobe16(receive->wqe_counter),
        .op_own = opcode << 4,
    };

    cqe.slid = htobe16(CARD_LID);
    cqe.flags_rqpn =
        htobe32(message->sender->base.handle | (message->path.grh_gid_fl ? HAS_GRH : 0));
    if (!cq_push(qp->receive_cq, cqe, message->is_solicited))
        qp_fail(qp);
}

/* A datagram's receive starts with room for the GRH. Returns the size with that room. */
static uint32_t prepend_grh(const struct card_message *message, uint8_t *datagram)
{
    struct ibv_grh grh = {.version_tclass_flow =
                              htobe32(6U << 28 | (uint32_t)message->path.tclass << 20 |
                                      (be32toh(message->path.grh_gid_fl) & 0xfffff)),
                          .paylen = htobe16(message->size),
                          .next_hdr = 0x1b,
                          .hop_limit = message->path.hop_limit};

    /* The port's only GID is both ends'. */
    memcpy(&grh.sgid, message->path.rgid, sizeof(grh.sgid));
    grh.dgid = grh.sgid;
    memcpy(mempcpy(datagram, &grh, sizeof(grh)), message->payload, message->size);
    return sizeof(grh) + message->size;
}

static int execute_send(struct card_qp *qp, const struct card_message *message)
{
    uint8_t datagram[sizeof(struct ibv_grh) + CARD_MTU_BYTES];
    bool is_datagram = qp->type == IBV_QPT_UD;
    uint32_t size = is_datagram ? prepend_grh(message, datagram) : message->size;
    struct receive receive;

    if (!take_receive(qp, &receive))
        return OUTCOME_RNR_NAK;

    uint8_t syndrome = scatter(qp, &receive, is_datagram ? datagram : message->payload, size);
    if (!syndrome) {
        complete_receive(qp, message, &receive, size);
        return 0;
    }
    qp_complete_in_error(qp, MLX5_CQE_RESP_ERR, receive.wqe_counter, syndrome);
    qp_fail(qp);
    return syndrome == MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR ? MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR
                                                          : MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
}

static bool translate(const struct card_qp *qp, const struct card_message *message, uint32_t access,
                      struct card_span *span)
{
    return (qp->attributes.qp_access_flags & access) &&
           memory_translate(qp->base.pd, be32toh(message->remote.rkey),
                            be64toh(message->remote.raddr), message->size, access, span);
}

static int execute_write(struct card_qp *qp, const struct card_message *message)
{
    bool has_immediate = message->opcode == MLX5_OPCODE_RDMA_WRITE_IMM;
    struct receive receive;
    struct card_span span;

    if (!translate(qp, message, IBV_ACCESS_REMOTE_WRITE, &span)) {
        if (!has_immediate || qp->type != IBV_QPT_RC || !take_receive(qp, &receive))
            return refuse(qp, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
        qp_complete_in_error(qp, MLX5_CQE_RESP_ERR, receive.wqe_counter,
                             MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR);
        qp_fail(qp);
        return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
    }
    if (has_immediate && !take_receive(qp, &receive))
        return OUTCOME_RNR_NAK;
    memory_write(span.pid, span.address, message->payload, span.size);
    if (has_immediate)
        complete_receive(qp, message, &receive, message->size);
    return 0;
}

static int execute_read(struct card_qp *qp, const struct card_message *message)
{
    struct card_span span;

    return translate(qp, message, IBV_ACCESS_REMOTE_READ, &span) &&
                   memory_read(span.pid, span.address, message->payload, span.size)
               ? 0
               : refuse(qp, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
}

static int execute_atomic(struct card_qp *qp, const struct card_message *message)
{
    uint64_t operand = be64toh(message->operands.swap_add), old;
    struct card_span span;

    if (message->size != sizeof(old) || be64toh(message->remote.raddr) % sizeof(old))
        return refuse(qp, MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR);
    if (!translate(qp, message, IBV_ACCESS_REMOTE_ATOMIC, &span) ||
        !memory_read(span.pid, span.address, &old, sizeof(old)))
        return refuse(qp, MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR);
    if (message->opcode == MLX5_OPCODE_ATOMIC_FA)
        memory_write(span.pid, span.address, &(uint64_t){old + operand}, sizeof(old));
    else if (old == be64toh(message->operands.compare))
        memory_write(span.pid, span.address, &operand, sizeof(old));
    memcpy(message->payload, &old, sizeof(old));
    return 0;
}

static bool accepts(const struct card_qp *qp, const struct card_message *message)
{
    const struct card_qp *sender = message->sender;

    if (!qp || qp->type != sender->type ||
        (qp->attributes.qp_state != IBV_QPS_RTR && qp->attributes.qp_state != IBV_QPS_RTS))
        return false;
    if (qp->type != IBV_QPT_UD)
        return qp->attributes.dest_qp_num == sender->base.handle;

    /* A Q_Key with its high bit set stands for the sender's own. */
    uint32_t qkey = be32toh(message->path.key.qkey.qkey);
    return qp->attributes.qkey == (qkey >> 31 ? sender->attributes.qkey : qkey);
}

int responder_execute(struct card_qp *qp, const struct card_message *message)
{
    if (!accepts(qp, message))
        return OUTCOME_NO_ANSWER;
    if (qp->attributes.qp_state == IBV_QPS_RTR && qp->type != IBV_QPT_UD && !qp->has_received)
        event_raise_async(&qp->base, IBV_EVENT_COMM_EST);
    qp->has_received = true;
    switch (message->opcode) {
    case MLX5_OPCODE_RDMA_WRITE:
    case MLX5_OPCODE_RDMA_WRITE_IMM:
        return execute_write(qp, message);
    case MLX5_OPCODE_RDMA_READ:
        return execute_read(qp, message);
    case MLX5_OPCODE_ATOMIC_CS:
    case MLX5_OPCODE_ATOMIC_FA:
        return execute_atomic(qp, message);
    default:
        return execute_send(qp, message);
    }
}
