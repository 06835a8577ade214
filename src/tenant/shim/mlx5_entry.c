/*
 * The calls of libmlx5 that would take a QP or a CQ past the gate. A program gets these
 * definitions whether it links libmlx5 or looks them up (lookup.c).
 *
 * Any thread may call these functions.
 */
#include <infiniband/mlx5dv.h>

#include "base/log.h"
#include "tenant/shim/dispatch.h"
#include "tenant/wrapper/qp.h"

/* A DEVX command starts with its opcode, in two big-endian bytes. */
#define DEVX_CREATE_QP 0x500

#define LIBMLX5(device, function) \
    ((typeof(&(function)))system_find_in_provider(device, "libmlx5", #function))

static struct ibv_qp *create_by_libmlx5(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init,
                                        void *mlx5_init)
{
    typeof(&mlx5dv_create_qp) create = LIBMLX5(verbs->device, mlx5dv_create_qp);

    return create ? create(verbs, init, mlx5_init) : null_with_errno(-EOPNOTSUPP);
}

/* The gate can hold only the standard operations, so it leaves a QP with mlx5's own alone. */
EXPORT struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context,
                                       struct ibv_qp_init_attr_ex *qp_attr,
                                       struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
    bool has_own_operations = mlx5_qp_attr &&
                              (mlx5_qp_attr->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS) &&
                              mlx5_qp_attr->send_ops_flags;

    if (has_own_operations || !gated_context_of(context))
        return create_by_libmlx5(context, qp_attr, mlx5_qp_attr);
    return gated_create_qp_by((struct qp_creator){create_by_libmlx5, mlx5_qp_attr}, context,
                              qp_attr);
}

EXPORT int mlx5dv_init_obj(struct mlx5dv_obj *obj, uint64_t obj_type)
{
    const struct ibv_device *device = obj_type & MLX5DV_OBJ_CQ   ? obj->cq.in->context->device
                                      : obj_type & MLX5DV_OBJ_QP ? obj->qp.in->context->device
                                                                 : NULL;
    typeof(&mlx5dv_init_obj) init = LIBMLX5(device, mlx5dv_init_obj);

    if ((obj_type & MLX5DV_OBJ_CQ) && !gated_cq_hand_over(obj->cq.in)) {
        log_line(
            "this program would miss the send completions of its gated QPs, because it reads their "
            "CQ directly; call mlx5dv_init_obj for the CQ before creating the QPs, or run without "
            "fairverbs");
        return positive_errno(-EBUSY);
    }
    return init ? init(obj, obj_type) : positive_errno(-EOPNOTSUPP);
}

EXPORT struct mlx5dv_devx_obj *mlx5dv_devx_obj_create(struct ibv_context *context, const void *in,
                                                      size_t inlen, void *out, size_t outlen)
{
    typeof(&mlx5dv_devx_obj_create) create = LIBMLX5(context->device, mlx5dv_devx_obj_create);
    struct mlx5dv_devx_obj *object =
        create ? create(context, in, inlen, out, outlen) : null_with_errno(-EOPNOTSUPP);

    if (object && gated_context_of(context) && be16toh(*(const __be16 *)in) == DEVX_CREATE_QP)
        gated_note_ungated_qp(gated_context_of(context));
    return object;
}
