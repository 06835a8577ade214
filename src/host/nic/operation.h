/* What requester and responder both know of a request. */
#pragma once

#include <stdbool.h>

#include "abi/cross_channel.h"

/* The facts about an opcode. */
struct operation {
    uint8_t remote_access; /* What the responder's QP and region must allow; none for a SEND. */
    bool takes_receive;
    bool has_immediate;
    uint8_t completion;         /* enum ibv_wc_opcode, at the requester. */
    uint8_t receive_completion; /* The same, at the responder. */
};

/* NULL for an opcode that the device does not have. */
static inline const struct operation *operation_find(uint32_t opcode)
{
    static const struct operation operations[] = {
        [IBV_WR_RDMA_WRITE] = {IBV_ACCESS_REMOTE_WRITE, false, false, IBV_WC_RDMA_WRITE, 0},
        [IBV_WR_RDMA_WRITE_WITH_IMM] = {IBV_ACCESS_REMOTE_WRITE, true, true, IBV_WC_RDMA_WRITE,
                                        IBV_WC_RECV_RDMA_WITH_IMM},
        [IBV_WR_SEND] = {0, true, false, IBV_WC_SEND, IBV_WC_RECV},
        [IBV_WR_SEND_WITH_IMM] = {0, true, true, IBV_WC_SEND, IBV_WC_RECV},
        [IBV_WR_RDMA_READ] = {IBV_ACCESS_REMOTE_READ, false, false, IBV_WC_RDMA_READ, 0},
    };

    static const struct operation cross_channel = {.completion = WC_CROSS_CHANNEL};

    if (opcode < sizeof(operations) / sizeof(*operations))
        return &operations[opcode];
    return opcode == WR_WAIT || opcode == WR_ENABLE ? &cross_channel : NULL;
}

/* A WAIT or ENABLE, which no responder ever sees. */
static inline bool operation_is_local(const struct operation *operation)
{
    return operation->completion == WC_CROSS_CHANNEL;
}

static inline bool operation_is_read(const struct operation *operation)
{
    return operation->remote_access == IBV_ACCESS_REMOTE_READ;
}

/* How many PSNs a message takes. */
static inline uint32_t packets_for(uint32_t size, enum ibv_mtu mtu)
{
    return size ? ((size - 1) >> (7 + mtu)) + 1 : 1;
}

/* A request as the responder sees it. */
struct message {
    const struct operation *operation;
    struct ibv_sge remote; /* `length` is the message's size, for a SEND too; `lkey` the rkey. */
    uint32_t immediate;
    uint32_t psn, next_psn;
    bool solicited;
};

/* How one step of a request went. */
enum verdict {
    VERDICT_DONE,
    VERDICT_BLOCKED,   /* It waits for a tenant's copy or for a CQ, and will be woken. */
    VERDICT_NO_ANSWER, /* A wire would have shown a timeout. */
    VERDICT_NOT_READY, /* RNR. */
    VERDICT_LOCAL_OPERATION,
    VERDICT_LOCAL_PROTECTION,
    VERDICT_INVALID_REQUEST,
    VERDICT_REMOTE_ACCESS,
    VERDICT_REMOTE_OPERATION,
};
