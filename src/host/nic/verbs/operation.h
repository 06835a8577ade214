/* What requester and responder both know of a request. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "abi/cross_channel.h"
#include "roce/packet.h"

enum operation_kind {
    OPERATION_TRANSFER, /* A SEND, WRITE or READ. */
    OPERATION_ATOMIC,
    /* No responder ever sees the rest. */
    OPERATION_BIND,
    OPERATION_INVALIDATE,
    OPERATION_CROSS_CHANNEL,
};

/* The facts about an opcode. */
struct operation {
    uint8_t kind;          /* enum operation_kind */
    uint8_t completion;    /* enum ibv_wc_opcode, at the requester. */
    uint8_t remote_access; /* What the responder's QP and region must allow; none for a SEND. */
    bool takes_receive;
    uint8_t receive_completion; /* enum ibv_wc_opcode, at the responder. */
    uint8_t receive_flags; /* enum ibv_wc_flags: what the request's immediate is, if anything. */
};

/* NULL for an opcode that the device does not have. */
static inline const struct operation *operation_find(uint32_t opcode)
{
    static const struct operation operations[] = {
        [IBV_WR_RDMA_WRITE] = {OPERATION_TRANSFER, IBV_WC_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE,
                               false, 0, 0},
        [IBV_WR_RDMA_WRITE_WITH_IMM] = {OPERATION_TRANSFER, IBV_WC_RDMA_WRITE,
                                        IBV_ACCESS_REMOTE_WRITE, true, IBV_WC_RECV_RDMA_WITH_IMM,
                                        IBV_WC_WITH_IMM},
        [IBV_WR_SEND] = {OPERATION_TRANSFER, IBV_WC_SEND, 0, true, IBV_WC_RECV, 0},
        [IBV_WR_SEND_WITH_IMM] = {OPERATION_TRANSFER, IBV_WC_SEND, 0, true, IBV_WC_RECV,
                                  IBV_WC_WITH_IMM},
        [IBV_WR_RDMA_READ] = {OPERATION_TRANSFER, IBV_WC_RDMA_READ, IBV_ACCESS_REMOTE_READ, false,
                              0, 0},
        [IBV_WR_ATOMIC_CMP_AND_SWP] = {OPERATION_ATOMIC, IBV_WC_COMP_SWAP, IBV_ACCESS_REMOTE_ATOMIC,
                                       false, 0, 0},
        [IBV_WR_ATOMIC_FETCH_AND_ADD] = {OPERATION_ATOMIC, IBV_WC_FETCH_ADD,
                                         IBV_ACCESS_REMOTE_ATOMIC, false, 0, 0},
        [IBV_WR_LOCAL_INV] = {OPERATION_INVALIDATE, IBV_WC_LOCAL_INV, 0, false, 0, 0},
        [IBV_WR_BIND_MW] = {OPERATION_BIND, IBV_WC_BIND_MW, 0, false, 0, 0},
        [IBV_WR_SEND_WITH_INV] = {OPERATION_TRANSFER, IBV_WC_SEND, 0, true, IBV_WC_RECV,
                                  IBV_WC_WITH_INV},
    };

    static const struct operation cross_channel = {.kind = OPERATION_CROSS_CHANNEL,
                                                   .completion = WC_CROSS_CHANNEL};

    if (opcode < sizeof(operations) / sizeof(*operations))
        return &operations[opcode];
    return opcode == WR_WAIT || opcode == WR_ENABLE ? &cross_channel : NULL;
}

static inline bool operation_is_local(const struct operation *operation)
{
    return operation->kind > OPERATION_ATOMIC;
}

static inline bool operation_is_read(const struct operation *operation)
{
    return operation->remote_access == IBV_ACCESS_REMOTE_READ;
}

/* A request as the responder sees it. */
struct message {
    const struct operation *operation;
    struct ibv_sge remote; /* `length` is the message's size, for a SEND too; `lkey` the rkey. */
    uint32_t immediate;
    uint32_t psn, next_psn;
    bool solicited;
};

/* An atomic that is under way. Zeroed memory is one that has not begun. */
struct atomic_state {
    bool is_applied;
    uint64_t original; /* What it found. */
};

/* How one step of a request went. */
enum verdict {
    VERDICT_DONE,
    VERDICT_UNFINISHED, /* Progress that is not measured in bytes. */
    VERDICT_NO_BUFFER,  /* A datagram finds no room in a bounce buffer, and nothing will wake it. */
    VERDICT_BLOCKED,    /* It waits for a tenant's copy or for a CQ, and will be woken. */
    VERDICT_NO_RESPONSE, /* A wire would have shown a timeout. */
    VERDICT_RNR,         /* RNR. */
    VERDICT_LOCAL_OPERATION,
    VERDICT_LOCAL_PROTECTION,
    VERDICT_BAD_BIND,
    VERDICT_INVALID_REQUEST,
    VERDICT_REMOTE_ACCESS,
    VERDICT_REMOTE_OPERATION,
};

/* The syndrome with which a responder refuses a request for good, or zero for any other verdict. */
static inline uint8_t verdict_syndrome(enum verdict verdict)
{
    return verdict == VERDICT_INVALID_REQUEST    ? SYNDROME_INVALID_REQUEST
           : verdict == VERDICT_REMOTE_ACCESS    ? SYNDROME_REMOTE_ACCESS
           : verdict == VERDICT_REMOTE_OPERATION ? SYNDROME_REMOTE_OPERATION
                                                 : 0;
}
