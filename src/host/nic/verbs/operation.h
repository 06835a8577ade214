/*
 * The descriptions of a request that the requester and the responder share. This module has no
 * state.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "abi/transport.h"
#include "base/util.h"
#include "roce/packet.h"

enum operation_kind {
    OPERATION_TRANSFER, /* A SEND, WRITE or READ. */
    OPERATION_ATOMIC,
    OPERATION_ATOMIC_WRITE,
    OPERATION_FLUSH,
    /* The kinds below are local: no responder sees them. */
    OPERATION_BIND,
    OPERATION_INVALIDATE,
    OPERATION_CROSS_CHANNEL,
};

/* The properties of an opcode. */
struct operation {
    uint8_t kind;       /* enum operation_kind */
    uint8_t completion; /* enum ibv_wc_opcode, at the requester. */
    /* The access that the responder's QP and region must allow. Zero for a SEND. */
    uint16_t remote_access;
    bool takes_receive;
    uint8_t receive_completion; /* enum ibv_wc_opcode, at the responder. */
    /* enum ibv_wc_flags: whether `immediate` is immediate data or a key to invalidate. */
    uint8_t receive_flags;
};

/* Returns NULL for an opcode that the device does not support. */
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
        [WR_FLUSH] = {OPERATION_FLUSH, WC_FLUSH, ACCESS_FLUSH_GLOBAL, false, 0, 0},
        [IBV_WR_ATOMIC_WRITE] = {OPERATION_ATOMIC_WRITE, IBV_WC_ATOMIC_WRITE,
                                 IBV_ACCESS_REMOTE_WRITE, false, 0, 0},
    };

    static const struct operation cross_channel = {.kind = OPERATION_CROSS_CHANNEL,
                                                   .completion = WC_CROSS_CHANNEL};

    if (likely(opcode <= IBV_WR_SEND_WITH_INV) || opcodes_include(PLACEMENT_OPCODES, opcode))
        return &operations[opcode];
    return opcode == WR_WAIT || opcode == WR_ENABLE ? &cross_channel : NULL;
}

static inline bool operation_is_local(const struct operation *operation)
{
    return operation->kind >= OPERATION_BIND;
}

static inline bool operation_is_read(const struct operation *operation)
{
    return operation->remote_access == IBV_ACCESS_REMOTE_READ;
}

/* A request as the responder sees it. */
struct message {
    const struct operation *operation;
    /* `lkey` holds the rkey. `length` is the message's size, for a SEND too. */
    struct ibv_sge remote;
    uint32_t immediate;
    uint32_t psn, next_psn; /* The first PSN of this message, and of the next. */
    uint32_t srq_number;    /* Only on XRC. */
    bool solicited;
};

/* The progress of an atomic. Zeroed memory is an atomic that has not begun. */
struct atomic_state {
    bool is_applied;
    uint64_t original; /* The word's value before the atomic. */
};

/* The result of one step of a request. */
enum verdict {
    /* The step succeeded, though the request may need more steps. */
    VERDICT_DONE,
    VERDICT_UNFINISHED, /* The step made progress that is not measured in bytes. Call again. */
    /*
     * A datagram found no room in a bounce buffer. Nothing will wake the job, so the caller must
     * set a timer.
     */
    VERDICT_NO_BUFFER,
    VERDICT_BLOCKED, /* The step waits for something that will wake the job. */
    /* The responder ignored the request. On a wire, the requester would time out. */
    VERDICT_NO_RESPONSE,
    VERDICT_RNR, /* The responder has no receive posted. */
    /* The rest are errors, which correspond to completion statuses. */
    VERDICT_LOCAL_OPERATION,
    VERDICT_LOCAL_PROTECTION,
    VERDICT_BAD_BIND,
    VERDICT_INVALID_REQUEST,
    VERDICT_REMOTE_ACCESS,
    VERDICT_REMOTE_OPERATION,
};

/* Returns the NAK syndrome for a responder's fatal error, or zero for any other verdict. */
static inline uint8_t verdict_syndrome(enum verdict verdict)
{
    return verdict == VERDICT_INVALID_REQUEST    ? SYNDROME_INVALID_REQUEST
           : verdict == VERDICT_REMOTE_ACCESS    ? SYNDROME_REMOTE_ACCESS
           : verdict == VERDICT_REMOTE_OPERATION ? SYNDROME_REMOTE_OPERATION
                                                 : 0;
}
