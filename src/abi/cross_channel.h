/*
 * The cross-channel work requests WAIT and ENABLE, which order one QP after another inside the
 * device and send nothing. Verbs has no opcodes for them, so the software devices define their own.
 */
#pragma once

#include <infiniband/verbs.h>

enum {
    WR_WAIT = 0xc0,
    WR_ENABLE,
};

/* The opcode of their completions. IBV_WC_DRIVER1 has the IBV_WC_RECV bit, so cannot serve. */
#define WC_CROSS_CHANNEL 0x40

/* In place of a CQ's handle, for a WAIT that has no condition. */
#define WAIT_FOR_NOTHING UINT32_MAX

/* A WAIT that is satisfied at once, but makes the device move on to another QP. */
static inline struct ibv_send_wr wr_zero_wait(void)
{
    return (struct ibv_send_wr){.opcode = (int)WR_WAIT, .wr.rdma.rkey = WAIT_FOR_NOTHING};
}

/* A WAIT that blocks its QP until `cq`, of the same context, has had `count` completions in all. */
static inline struct ibv_send_wr wr_wait(const struct ibv_cq *cq, uint32_t count)
{
    return (struct ibv_send_wr){
        .opcode = (int)WR_WAIT, .imm_data = count, .wr.rdma.rkey = cq->handle};
}

/*
 * An ENABLE that lets a managed QP of the same context execute its first `count` requests. A count
 * below an earlier count has no effect.
 */
static inline struct ibv_send_wr wr_enable(const struct ibv_qp *managed, uint32_t count)
{
    return (struct ibv_send_wr){
        .opcode = (int)WR_ENABLE, .imm_data = count, .wr.rdma.rkey = managed->handle};
}
