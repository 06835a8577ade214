/* Reads mlx5's send WQEs, executes them, and writes their CQEs. */
#include <err.h>
#include <stdlib.h>

#include "base/clock.h"
#include "card.h"

#define SEGMENT_BYTES 16
#define SEGMENT_COUNT_MASK 0x3f
#define QP_NUMBER_MASK 0xffffff
#define RETRY_FOREVER 7

struct wqe {
    union {
        struct mlx5_wqe_ctrl_seg control;
        uint8_t bytes[CARD_MAX_WQE_BYTES];
    };
    uint32_t size, parsed; /* In bytes. */
    struct card_span spans[CARD_MAX_WQE_BYTES / SEGMENT_BYTES];
    uint32_t span_count;
};

void requester_read_doorbell(struct card_qp *qp)
{
    __be32 posted;

    /* The provider clears the record only after a reset has returned. */
    if (qp->attributes.qp_state != IBV_QPS_RESET &&
        memory_read(qp->base.context->pid,
                    qp->receives.doorbell_record + MLX5_SND_DBR * sizeof(posted), &posted,
                    sizeof(posted)))
        qp->posted = be32toh(posted);
}

/* A WQE may wrap around the end of the ring. */
static bool fetch(const struct card_qp *qp, struct wqe *wqe)
{
    wqe->size = MLX5_SEND_WQE_BB;
    for (uint32_t done = 0; done < wqe->size; done += MLX5_SEND_WQE_BB) {
        uint64_t block = (qp->executed + done / MLX5_SEND_WQE_BB) & (qp->send_blocks - 1);

        if (!memory_read(qp->base.context->pid, qp->send_buffer + block * MLX5_SEND_WQE_BB,
                         wqe->bytes + done, MLX5_SEND_WQE_BB))
            return false;
        wqe->size = (be32toh(wqe->control.qpn_ds) & SEGMENT_COUNT_MASK) * SEGMENT_BYTES;
    }
    if (!wqe->size || be32toh(wqe->control.qpn_ds) >> 8 != qp->base.handle)
        errx(EXIT_FAILURE, "QP %u has a WQE that its provider did not write", qp->base.handle);
    wqe->parsed = sizeof(wqe->control);
    wqe->span_count = 0;
    return true;
}

static void take_segment(struct wqe *wqe, void *segment, size_t size)
{
    memcpy(segment, wqe->bytes + wqe->parsed, size);
    wqe->parsed += size;
}

static bool is_atomic(uint8_t opcode)
{
    return opcode == MLX5_OPCODE_ATOMIC_CS || opcode == MLX5_OPCODE_ATOMIC_FA;
}

static bool has_response(uint8_t opcode)
{
    return opcode == MLX5_OPCODE_RDMA_READ || is_atomic(opcode);
}

/* Returns false for an opcode that the QP does not have. */
static bool parse_headers(const struct card_qp *qp, struct wqe *wqe, struct card_message *message)
{
    uint8_t opcode = message->opcode;

    if (opcode == MLX5_OPCODE_SEND || opcode == MLX5_OPCODE_SEND_IMM) {
        if (qp->type == IBV_QPT_UD)
            take_segment(wqe, &message->path, sizeof(message->path));
        return true;
    }
    take_segment(wqe, &message->remote, sizeof(message->remote));
    if (is_atomic(opcode))
        take_segment(wqe, &message->operands, sizeof(message->operands));
    return has_response(opcode) ? qp->type == IBV_QPT_RC
                                : qp->type != IBV_QPT_UD && (opcode == MLX5_OPCODE_RDMA_WRITE ||
                                                             opcode == MLX5_OPCODE_RDMA_WRITE_IMM);
}

static uint8_t *payload_buffer(size_t size)
{
    static uint8_t *buffer;
    static size_t capacity;

    if (size >= capacity && !(buffer = realloc(buffer, capacity = size + 1)))
        err(EXIT_FAILURE, "realloc");
    return buffer;
}

/* Checks the data segments, and reads the payload of a request that sends one. Returns a syndrome.
 */
static uint8_t gather(const struct card_qp *qp, struct wqe *wqe, struct card_message *message)
{
    uint64_t size = 0;

    while (wqe->parsed < wqe->size) {
        struct card_span *span = &wqe->spans[wqe->span_count++];
        struct mlx5_wqe_data_seg data;

        take_segment(wqe, &data, sizeof(data));
        if (be32toh(data.byte_count) & MLX5_INLINE_SEG) {
            message->size = be32toh(data.byte_count) & ~MLX5_INLINE_SEG;
            message->payload = wqe->bytes + wqe->parsed - sizeof(data) + sizeof(data.byte_count);
            return 0;
        }
        if (!memory_translate(qp->base.pd, be32toh(data.lkey), be64toh(data.addr),
                              be32toh(data.byte_count),
                              has_response(message->opcode) ? IBV_ACCESS_LOCAL_WRITE : 0, span))
            return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
        size += span->size;
    }
    if (size > (qp->type == IBV_QPT_UD ? CARD_MTU_BYTES : CARD_MAX_MESSAGE_BYTES))
        return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
    message->size = size;

    uint8_t *next = message->payload = payload_buffer(size);
    for (uint32_t i = 0; !has_response(message->opcode) && i < wqe->span_count;
         next += wqe->spans[i++].size) {
        if (!memory_read(wqe->spans[i].pid, wqe->spans[i].address, next, wqe->spans[i].size))
            return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    }
    return 0;
}

/* The RNR timer's codes are close to this series, in which zero is the longest. */
static uint64_t rnr_wait_ns(uint8_t code)
{
    return (10 * MICROSECOND) << (code ? code / 2 : 16);
}

/* Returns a syndrome if the retries are used up. Otherwise it sets `retry_ns`. */
static uint8_t retry(struct card_qp *qp, const struct card_qp *peer, int outcome)
{
    const struct ib_uverbs_query_qp_resp *attributes = &qp->attributes;

    if (outcome == OUTCOME_RNR_NAK) {
        if (attributes->rnr_retry != RETRY_FOREVER && qp->rnr_naks++ == attributes->rnr_retry)
            return MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR;
        qp->retry_ns = clock_now_ns() + rnr_wait_ns(peer->attributes.min_rnr_timer);
        return 0;
    }
    if (qp->timeouts++ > attributes->retry_cnt)
        return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    qp->retry_ns =
        attributes->timeout ? clock_now_ns() + (UINT64_C(4096) << attributes->timeout) : NEVER;
    return 0;
}

static uint8_t execute(struct card_qp *qp, struct wqe *wqe, struct card_message *message)
{
    if (message->opcode == MLX5_OPCODE_NOP)
        return 0;

    uint8_t syndrome = parse_headers(qp, wqe, message) ? gather(qp, wqe, message)
                                                       : MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;

    if (syndrome)
        return syndrome;

    struct card_qp *peer =
        object_find(NULL, OBJECT_QP,
                    qp->type == IBV_QPT_UD ? be32toh(message->path.dqp_dct) & QP_NUMBER_MASK
                                           : qp->attributes.dest_qp_num);
    int outcome = responder_execute(peer, message);
    if (qp->type != IBV_QPT_RC)
        return 0;
    if (outcome >= OUTCOME_NO_ANSWER)
        return retry(qp, peer, outcome);

    const uint8_t *next = message->payload;
    for (uint32_t i = 0; !outcome && has_response(message->opcode) && i < wqe->span_count;
         next += wqe->spans[i++].size)
        memory_write(wqe->spans[i].pid, wqe->spans[i].address, next, wqe->spans[i].size);
    return outcome;
}

static bool complete(struct card_qp *qp, const struct card_message *message)
{
    struct mlx5_cqe64 cqe = {.srqn_uidx = htobe32(qp->user_index),
                             .byte_cnt = htobe32(message->size),
                             .sop_drop_qpn =
                                 htobe32((uint32_t)message->opcode << 24 | qp->base.handle),
                             .wqe_counter = htobe16(qp->executed),
                             .op_own = MLX5_CQE_REQ << 4};

    return cq_push(qp->send_cq, cqe, false);
}

bool requester_step(struct card_qp *qp)
{
    enum ibv_qp_state state = qp->attributes.qp_state;
    struct wqe wqe;

    if (qp->executed == qp->posted || (state != IBV_QPS_RTS && state != IBV_QPS_ERR) ||
        (qp->retry_ns && qp->retry_ns > clock_now_ns()) || !fetch(qp, &wqe))
        return false;

    struct card_message message = {.sender = qp,
                                   .opcode = be32toh(wqe.control.opmod_idx_opcode),
                                   .is_solicited = wqe.control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED,
                                   .immediate = wqe.control.imm};
    qp->retry_ns = 0;

    uint8_t syndrome =
        state == IBV_QPS_ERR ? MLX5_CQE_SYNDROME_WR_FLUSH_ERR : execute(qp, &wqe, &message);
    if (qp->retry_ns)
        return false;
    if (syndrome)
        qp_complete_in_error(qp, MLX5_CQE_REQ_ERR, qp->executed, syndrome);
    if (syndrome || ((wqe.control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) && !complete(qp, &message)))
        qp_fail(qp);
    qp->executed += (wqe.size + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB;
    qp->timeouts = qp->rnr_naks = 0;
    return true;
}
