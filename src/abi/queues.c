#include "abi/queues.h"

#include "abi/limits.h"

static struct ring ring_shape(uint32_t depth, uint64_t stride)
{
    return (struct ring){.mask = round_up_power_of_two(depth) - 1, .stride = stride};
}

static struct qp_memory qp_shape(const struct ibv_qp_cap *capacity)
{
    uint64_t send_body =
        max_u64(capacity->max_send_sge * sizeof(struct ibv_sge), capacity->max_inline_data);
    uint64_t receive_body = capacity->max_recv_sge * sizeof(struct ibv_sge);

    return (struct qp_memory){
        .send = ring_shape(capacity->max_send_wr,
                           align_up(sizeof(struct send_wqe) + send_body, CACHE_LINE)),
        .receive = ring_shape(capacity->max_recv_wr,
                              align_up(sizeof(struct recv_wqe) + receive_body, CACHE_LINE / 2)),
    };
}

bool qp_capacity_is_valid(const struct ibv_qp_cap *capacity)
{
    return capacity->max_send_wr <= LIMIT_QUEUE_DEPTH &&
           capacity->max_recv_wr <= LIMIT_QUEUE_DEPTH && capacity->max_send_sge <= LIMIT_SGES &&
           capacity->max_recv_sge <= LIMIT_SGES && capacity->max_inline_data <= LIMIT_INLINE_BYTES;
}

uint64_t qp_memory_size(const struct ibv_qp_cap *capacity)
{
    struct qp_memory memory = qp_shape(capacity);

    return sizeof(struct qp_page) + ring_size(&memory.send) + ring_size(&memory.receive);
}

struct qp_memory qp_memory_at(void *start, const struct ibv_qp_cap *capacity)
{
    struct qp_memory memory = qp_shape(capacity);

    memory.page = start;
    memory.send.entries = (uint8_t *)(memory.page + 1);
    memory.receive.entries = memory.send.entries + ring_size(&memory.send);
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
