#include "tenant/common/wr_builder.h"

#include <stdlib.h>

struct wr_builder *wr_builder_create(const struct ibv_qp_cap *capacity)
{
    uint64_t body_size = max_u64(capacity->max_send_sge * sizeof(struct ibv_sge),
                                 sizeof(struct ibv_sge) + capacity->max_inline_data);
    uint64_t stride = align_up(sizeof(struct wr_slot) + body_size, alignof(struct wr_slot));
    struct wr_builder *builder =
        malloc(sizeof(*builder) + (capacity->max_send_wr + UINT64_C(1)) * stride);

    if (builder)
        *builder = (struct wr_builder){.capacity = *capacity, .stride = stride};
    return builder;
}
