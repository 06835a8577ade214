/*
 * WAIT and ENABLE: send requests that order one QP after another inside the device, and send
 * nothing. Verbs has no opcode for them, so these are the software devices' own.
 */
#pragma once

#include <infiniband/verbs.h>

enum {
    WR_WAIT = 0xc0,
    WR_ENABLE,
};

/* Their completions' opcode. IBV_WC_DRIVER1 would pass for a receive. */
#define WC_CROSS_CHANNEL 0x40

/* In place of a CQ's handle. */
#define WAIT_FOR_NOTHING UINT32_MAX

/* Satisfied at once, but the device moves on to another QP. */
static inline struct ibv_send_wr wr_zero_wait(void)
{
    return (struct ibv_send_wr){.opcode = (int)WR_WAIT, .wr.rdma.rkey = WAIT_FOR_NOTHING};
}

/* Holds up its QP until `cq`, of the same context, has had `count` completions in all. */
static inline struct ibv_send_wr wr_wait(const struct ibv_cq *cq, uint32_t count)
{
    return (struct ibv_send_wr){
        .opcode = (int)WR_WAIT, .imm_data = count, .wr.rdma.rkey = cq->handle};
}

/* Lets a managed QP of the same context run its first `count` requests. A lower count does nothing.
 */
static inline struct ibv_send_wr wr_enable(const struct ibv_qp *managed, uint32_t count)
{
    return (struct ibv_send_wr){
        .opcode = (int)WR_ENABLE, .imm_data = count, .wr.rdma.rkey = managed->handle};
}
