/*
 * The ibv_wr_* functions, as a template. fv0's provider and the gate's wrapper each compile a copy,
 * so that neither pays for an indirect call. Before including this file, define three macros, in
 * which `verbs` is the struct ibv_qp_ex:
 *
 *   WR_OPS_BUILDER_OF(verbs)          the QP's struct wr_builder
 *   WR_OPS_INJECT_FAULT(verbs)        true, with errno set, if this post is to fail
 *   WR_OPS_POST(verbs, first, count)  posts the list; gives 0 or a positive errno
 *
 * Then call install_wr_ops() on each QP. See wr_builder.h for locking.
 */
#pragma once

#include <errno.h>
#include <string.h>

#include "abi/transport.h"
#include "tenant/common/wr_builder.h"

static void fail_batch(struct wr_builder *builder, int error)
{
    if (!builder->error)
        builder->error = error;
}

static struct wr_slot *slot_at(struct wr_builder *builder, uint32_t index)
{
    return (struct wr_slot *)(builder->slots + (size_t)index * builder->stride);
}

static struct ibv_send_wr *add(struct ibv_qp_ex *verbs, enum ibv_wr_opcode opcode)
{
    struct wr_builder *builder = WR_OPS_BUILDER_OF(verbs);
    struct wr_slot *slot = slot_at(builder, builder->count);

    if (!opcodes_include(device_opcodes(verbs->qp_base.qp_type), opcode))
        fail_batch(builder, EINVAL);
    if (builder->count == builder->capacity.max_send_wr)
        fail_batch(builder, ENOMEM);
    else if (builder->count++)
        builder->last->wr.next = &slot->wr;
    /* In this API the choice of setter makes a request inline, and the flag is ignored. */
    slot->wr = (struct ibv_send_wr){
        .wr_id = verbs->wr_id,
        .sg_list = slot->sges,
        .opcode = opcode,
        .send_flags = verbs->wr_flags & ~IBV_SEND_INLINE,
    };
    builder->last = slot;
    return &slot->wr;
}

static struct ibv_send_wr *add_rdma(struct ibv_qp_ex *verbs, enum ibv_wr_opcode opcode,
                                    uint32_t rkey, uint64_t remote_addr)
{
    struct ibv_send_wr *wr = add(verbs, opcode);

    wr->wr.rdma.rkey = rkey;
    wr->wr.rdma.remote_addr = remote_addr;
    return wr;
}

static void add_atomic(struct ibv_qp_ex *verbs, enum ibv_wr_opcode opcode, uint32_t rkey,
                       uint64_t remote_addr, uint64_t compare_add, uint64_t swap)
{
    struct ibv_send_wr *wr = add(verbs, opcode);

    wr->wr.atomic.rkey = rkey;
    wr->wr.atomic.remote_addr = remote_addr;
    wr->wr.atomic.compare_add = compare_add;
    wr->wr.atomic.swap = swap;
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t remote_addr,
                              uint64_t compare, uint64_t swap)
{
    add_atomic(verbs, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, remote_addr, compare, swap);
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t remote_addr,
                                uint64_t addend)
{
    add_atomic(verbs, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, remote_addr, addend, 0);
}

static void wr_bind_mw(struct ibv_qp_ex *verbs, struct ibv_mw *mw, uint32_t rkey,
                       const struct ibv_mw_bind_info *bind_info)
{
    struct ibv_send_wr *wr = add(verbs, IBV_WR_BIND_MW);

    wr->bind_mw.mw = mw;
    wr->bind_mw.rkey = rkey;
    wr->bind_mw.bind_info = *bind_info;
}

static void wr_local_inv(struct ibv_qp_ex *verbs, uint32_t invalidate_rkey)
{
    add(verbs, IBV_WR_LOCAL_INV)->invalidate_rkey = invalidate_rkey;
}

static void wr_rdma_read(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t remote_addr)
{
    add_rdma(verbs, IBV_WR_RDMA_READ, rkey, remote_addr);
}

static void wr_rdma_write(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t remote_addr)
{
    add_rdma(verbs, IBV_WR_RDMA_WRITE, rkey, remote_addr);
}

static void wr_rdma_write_imm(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t remote_addr,
                              __be32 imm_data)
{
    add_rdma(verbs, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, remote_addr)->imm_data = imm_data;
}

static void wr_send(struct ibv_qp_ex *verbs)
{
    add(verbs, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *verbs, __be32 imm_data)
{
    add(verbs, IBV_WR_SEND_WITH_IMM)->imm_data = imm_data;
}

static void wr_send_inv(struct ibv_qp_ex *verbs, uint32_t invalidate_rkey)
{
    add(verbs, IBV_WR_SEND_WITH_INV)->invalidate_rkey = invalidate_rkey;
}

static void wr_set_ud_addr(struct ibv_qp_ex *verbs, struct ibv_ah *ah, uint32_t remote_qpn,
                           uint32_t remote_qkey)
{
    struct ibv_send_wr *wr = &WR_OPS_BUILDER_OF(verbs)->last->wr;

    wr->wr.ud.ah = ah;
    wr->wr.ud.remote_qpn = remote_qpn;
    wr->wr.ud.remote_qkey = remote_qkey;
}

static void wr_set_xrc_srqn(struct ibv_qp_ex *verbs, uint32_t remote_srqn)
{
    WR_OPS_BUILDER_OF(verbs)->last->wr.qp_type.xrc.remote_srqn = remote_srqn;
}

static void wr_set_inline_data_list(struct ibv_qp_ex *verbs, size_t num_buf,
                                    const struct ibv_data_buf *buf_list)
{
    struct wr_builder *builder = WR_OPS_BUILDER_OF(verbs);
    struct wr_slot *slot = builder->last;
    uint8_t *payload = (uint8_t *)&slot->sges[1];
    uint32_t size = 0;

    for (size_t i = 0; i < num_buf; i++) {
        if (buf_list[i].length > builder->capacity.max_inline_data - size) {
            fail_batch(builder, ENOMEM);
            return;
        }
        if (buf_list[i].length)
            memcpy(payload + size, buf_list[i].addr, buf_list[i].length);
        size += buf_list[i].length;
    }
    slot->sges[0] = (struct ibv_sge){.addr = (uintptr_t)payload, .length = size};
    slot->wr.num_sge = size > 0;
    slot->wr.send_flags |= IBV_SEND_INLINE;
}

static void wr_set_inline_data(struct ibv_qp_ex *verbs, void *addr, size_t length)
{
    wr_set_inline_data_list(verbs, 1, &(struct ibv_data_buf){.addr = addr, .length = length});
}

static void wr_set_sge_list(struct ibv_qp_ex *verbs, size_t num_sge, const struct ibv_sge *sg_list)
{
    struct wr_builder *builder = WR_OPS_BUILDER_OF(verbs);

    if (num_sge > builder->capacity.max_send_sge) {
        fail_batch(builder, ENOMEM);
        return;
    }
    for (size_t i = 0; i < num_sge; i++)
        builder->last->sges[i] = sg_list[i];
    builder->last->wr.num_sge = (int)num_sge;
}

static void wr_set_sge(struct ibv_qp_ex *verbs, uint32_t lkey, uint64_t addr, uint32_t length)
{
    wr_set_sge_list(verbs, length > 0, &(struct ibv_sge){addr, length, lkey});
}

static void wr_start(struct ibv_qp_ex *verbs)
{
    struct wr_builder *builder = WR_OPS_BUILDER_OF(verbs);

    spin_lock(&builder->lock);
    builder->count = builder->error = 0;
}

static void wr_abort(struct ibv_qp_ex *verbs)
{
    spin_unlock(&WR_OPS_BUILDER_OF(verbs)->lock);
}

static int wr_complete(struct ibv_qp_ex *verbs)
{
    struct wr_builder *builder = WR_OPS_BUILDER_OF(verbs);
    int error = WR_OPS_INJECT_FAULT(verbs) ? errno : builder->error;

    if (!error && builder->count)
        error = WR_OPS_POST(verbs, &slot_at(builder, 0)->wr, builder->count);
    spin_unlock(&builder->lock);
    return error;
}

static void install_wr_ops(struct ibv_qp_ex *verbs)
{
    verbs->wr_atomic_cmp_swp = wr_atomic_cmp_swp;
    verbs->wr_atomic_fetch_add = wr_atomic_fetch_add;
    verbs->wr_bind_mw = wr_bind_mw;
    verbs->wr_local_inv = wr_local_inv;
    verbs->wr_rdma_read = wr_rdma_read;
    verbs->wr_rdma_write = wr_rdma_write;
    verbs->wr_rdma_write_imm = wr_rdma_write_imm;
    verbs->wr_send = wr_send;
    verbs->wr_send_imm = wr_send_imm;
    verbs->wr_send_inv = wr_send_inv;
    verbs->wr_set_ud_addr = wr_set_ud_addr;
    verbs->wr_set_xrc_srqn = wr_set_xrc_srqn;
    verbs->wr_set_inline_data = wr_set_inline_data;
    verbs->wr_set_inline_data_list = wr_set_inline_data_list;
    verbs->wr_set_sge = wr_set_sge;
    verbs->wr_set_sge_list = wr_set_sge_list;
    verbs->wr_start = wr_start;
    verbs->wr_complete = wr_complete;
    verbs->wr_abort = wr_abort;
}
