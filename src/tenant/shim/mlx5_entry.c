/*
 * The calls of libmlx5 that would take a QP or a CQ past the gate. A program gets these
 * definitions whether it links libmlx5 or looks them up (lookup.c). If the account requires the
 * gate, they fail as they do on a system that lacks the feature, so that libraries fall back.
 *
 * Any thread may call these functions.
 */
#include <infiniband/mlx5dv.h>

#include "base/log.h"
#include "tenant/common/loaded.h"
#include "tenant/shim/dispatch.h"
#include "tenant/wrapper/bypass.h"
#include "tenant/wrapper/open.h"
#include "tenant/wrapper/qp.h"

/* A DEVX command starts with its opcode, in two big-endian bytes. */
#define DEVX_CREATE_QP 0x500
#define DEVX_CREATE_SQ 0x904

/* UCX tries its DEVX and its mlx5 transports only if this is true, and otherwise takes verbs. */
EXPORT bool mlx5dv_is_supported(struct ibv_device *device)
{
    typeof(&mlx5dv_is_supported) is_supported = SYSTEM_VENDOR(device, mlx5dv_is_supported);

    return is_supported && is_supported(device) && !bypass_is_forbidden();
}

EXPORT struct ibv_context *mlx5dv_open_device(struct ibv_device *device,
                                              struct mlx5dv_context_attr *attr)
{
    typeof(&mlx5dv_open_device) open_device = SYSTEM_VENDOR(device, mlx5dv_open_device);

    if (!open_device)
        return NO_OBJECT;
    if (attr && (attr->flags & MLX5DV_CONTEXT_FLAGS_DEVX) && bypass_is_forbidden())
        return bypass_refuse(device, "DEVX");
    return gated_attach_or_close(open_device(device, attr));
}

static struct ibv_qp *create_by_libmlx5(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init,
                                        void *mlx5_init)
{
    typeof(&mlx5dv_create_qp) create = SYSTEM_VENDOR(verbs->device, mlx5dv_create_qp);

    return create ? create(verbs, init, mlx5_init) : NO_OBJECT;
}

EXPORT struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context,
                                       struct ibv_qp_init_attr_ex *qp_attr,
                                       struct mlx5dv_qp_init_attr *mlx5_qp_attr)
{
    struct qp_creator creator = {
        .create = create_by_libmlx5,
        .argument = mlx5_qp_attr,
        .has_own_operations = mlx5_qp_attr &&
                              (mlx5_qp_attr->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS) &&
                              mlx5_qp_attr->send_ops_flags,
    };

    return gated_context_of(context) ? gated_create_qp_by(creator, context, qp_attr)
                                     : create_by_libmlx5(context, qp_attr, mlx5_qp_attr);
}

/* Returns the context of the first verbs object that is to be exposed, or NULL. */
static const struct ibv_context *context_of(const struct mlx5dv_obj *obj, uint64_t obj_type)
{
    return obj_type & MLX5DV_OBJ_QP    ? obj->qp.in->context
           : obj_type & MLX5DV_OBJ_CQ  ? obj->cq.in->context
           : obj_type & MLX5DV_OBJ_SRQ ? obj->srq.in->context
           : obj_type & MLX5DV_OBJ_RWQ ? obj->rwq.in->context
           : obj_type & MLX5DV_OBJ_DM  ? obj->dm.in->context
           : obj_type & MLX5DV_OBJ_AH  ? obj->ah.in->context
           : obj_type & MLX5DV_OBJ_PD  ? obj->pd.in->context
                                       : NULL;
}

/* A program that is linked with this function usually has no gated QP; see bypass_is_needed(). */
EXPORT int mlx5dv_init_obj(struct mlx5dv_obj *obj, uint64_t obj_type)
{
    const struct ibv_context *context = context_of(obj, obj_type);
    typeof(&mlx5dv_init_obj) init = context ? SYSTEM_VENDOR(context->device, mlx5dv_init_obj)
                                            : loaded_find_by_file_name("libmlx5", __func__);

    if (!init)
        return NO_SUPPORT;
    if (context && (obj_type & (MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ)) && bypass_is_forbidden()) {
        bypass_refuse(context->device, "direct access to a queue");
        return NO_SUPPORT;
    }
    if ((obj_type & MLX5DV_OBJ_CQ) && !gated_cq_hand_over(obj->cq.in)) {
        log_line(
            "this program would miss the send completions of its gated QPs, because it reads their "
            "CQ directly; call mlx5dv_init_obj for the CQ before creating the QPs, or run without "
            "fairverbs");
        return positive_errno(-EBUSY);
    }
    return init(obj, obj_type);
}

EXPORT struct mlx5dv_devx_obj *mlx5dv_devx_obj_create(struct ibv_context *context, const void *in,
                                                      size_t inlen, void *out, size_t outlen)
{
    typeof(&mlx5dv_devx_obj_create) create = SYSTEM_VENDOR(context->device, mlx5dv_devx_obj_create);
    uint16_t opcode = inlen >= sizeof(opcode) ? be16toh(*(const __be16 *)in) : 0;
    bool can_send = opcode == DEVX_CREATE_QP || opcode == DEVX_CREATE_SQ;

    if (!create)
        return NO_OBJECT;
    if (can_send && bypass_is_forbidden())
        return bypass_refuse(context->device, "a DEVX queue");

    struct mlx5dv_devx_obj *object = create(context, in, inlen, out, outlen);
    if (object && can_send && gated_context_of(context))
        gated_note_ungated_qp(gated_context_of(context));
    return object;
}
