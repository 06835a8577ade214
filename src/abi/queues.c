#include "abi/queues.h"

#include "abi/limits.h"

static struct ring ring_shape(uint32_t depth, uint64_t stride)
{
    return (struct ring){.mask = round_up_power_of_two(depth) - 1, .stride = stride};
}

static struct ring receive_shape(uint32_t depth, uint32_t max_sges)
{
    uint64_t body = max_sges * sizeof(struct ibv_sge);

    return ring_shape(depth, align_up(sizeof(struct recv_wqe) + body, CACHE_LINE / 2));
}

static struct qp_memory qp_shape(enum ibv_qp_type type, const struct ibv_qp_cap *capacity)
{
    uint64_t body =
        max_u64(capacity->max_send_sge * sizeof(struct ibv_sge), capacity->max_inline_data);
    uint64_t trailer = type == IBV_QPT_UD         ? sizeof(struct route)
                       : type == IBV_QPT_XRC_SEND ? sizeof(struct xrc_trailer)
                                                  : 0;

    return (struct qp_memory){
        .send = ring_shape(capacity->max_send_wr,
                           align_up(sizeof(struct send_wqe) + body + trailer, CACHE_LINE)),
        .receive = receive_shape(capacity->max_recv_wr, capacity->max_recv_sge),
        .slots =
            ring_shape(capacity->max_send_wr,
                       capacity->max_inline_data < SMALL_PAYLOAD_BYTES ? SMALL_PAYLOAD_BYTES : 0),
    };
}

bool qp_capacity_is_valid(const struct ibv_qp_cap *capacity, const struct device_traits *traits)
{
    return capacity->max_send_wr <= traits->max_qp_wr &&
           capacity->max_recv_wr <= traits->max_qp_wr &&
           capacity->max_send_sge <= traits->max_sge && capacity->max_recv_sge <= traits->max_sge &&
           capacity->max_inline_data <= traits->max_inline;
}

uint64_t qp_memory_size(enum ibv_qp_type type, const struct ibv_qp_cap *capacity)
{
    struct qp_memory memory = qp_shape(type, capacity);

    return sizeof(struct qp_page) + ring_size(&memory.send) + ring_size(&memory.receive) +
           ring_size(&memory.slots);
}

struct qp_memory qp_memory_at(void *start, enum ibv_qp_type type, const struct ibv_qp_cap *capacity)
{
    struct qp_memory memory = qp_shape(type, capacity);

    memory.page = start;
    memory.send.entries = (uint8_t *)(memory.page + 1);
    memory.receive.entries = memory.send.entries + ring_size(&memory.send);
    memory.slots.entries = memory.receive.entries + ring_size(&memory.receive);
    return memory;
}

bool srq_capacity_is_valid(uint32_t depth, uint32_t max_sges, const struct device_traits *traits)
{
    return depth && depth <= traits->max_qp_wr && max_sges <= traits->max_sge;
}

uint64_t srq_memory_size(uint32_t depth, uint32_t max_sges)
{
    struct ring ring = receive_shape(depth, max_sges);

    return sizeof(struct srq_page) + ring_size(&ring);
}

struct srq_memory srq_memory_at(void *start, uint32_t depth, uint32_t max_sges)
{
    struct srq_memory memory = {.page = start, .ring = receive_shape(depth, max_sges)};

    memory.ring.entries = (uint8_t *)(memory.page + 1);
    return memory;
}

uint64_t cq_memory_size(uint32_t depth)
{
    struct ring ring = ring_shape(depth, sizeof(struct cqe));

    return sizeof(struct cq_page) + ring_size(&ring);
}

struct cq_memory cq_memory_at(void *start, uint32_t depth)
{
    struct cq_memory memory = {.page = start, .ring = ring_shape(depth, sizeof(struct cqe))};

    memory.ring.entries = (uint8_t *)(memory.page + 1);
    return memory;
}
