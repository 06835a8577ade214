#include "params/gate_variables.h"

#include "base/util.h"

const struct gate_variable *gate_variable_at(size_t index)
{
    static const struct gate_variable variables[] = {
        /* Above the threshold, NCCL sends a plain WRITE and then an empty WRITE with immediate. */
        {"NCCL_IB_ADAPTIVE_ROUTING", "1", true},
        {"NCCL_IB_AR_THRESHOLD", "8192", true},
        /* With out-of-order receives, NCCL gives up that form, and takes its QPs from libmlx5. */
        {"NCCL_IB_OOO_RQ", "0", true},
        /* Type 2 has a CPU thread post the GPU's requests. The default type uses DEVX. */
        {"NCCL_GIN_TYPE", "2", true},
        {"UCX_IB_MLX5_DEVX", "n", true},
        /* The user's own list may name shared memory or GPU transports that the job needs. */
        {"UCX_TLS", "^rc_mlx5,dc_mlx5,ud_mlx5", false},
    };

    return index < ARRAY_SIZE(variables) ? &variables[index] : NULL;
}
