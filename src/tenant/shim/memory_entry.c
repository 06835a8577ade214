/*
 * The exported verbs that allocate and register memory. On a real device each region is charged to
 * the account's quotas exactly once.
 *
 * Any thread may call these functions.
 */
#include "tenant/common/object_set.h"
#include "tenant/fv0/mr/dmabuf.h"
#include "tenant/fv0/mr/register.h"
#include "tenant/fv0/provider/buffer.h"
#include "tenant/shim/dispatch.h"

/* verbs.h wraps these functions in macros of the same names. */
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

/*
 * libibverbs builds these verbs on each other, in an order that differs between releases, and may
 * do so through our symbols. Only the outermost call is charged.
 */
static _Thread_local bool is_registering;

#define REGISTER_ON_REAL_DEVICE(verb, pd, length, arguments)                                     \
    ({                                                                                           \
        bool is_nested = is_registering;                                                         \
        is_registering = true;                                                                   \
        struct ibv_mr *mr = is_nested                                                            \
                                ? SYSTEM_OR(NO_OBJECT, (pd)->context, verb, arguments)           \
                                : CHARGED((pd)->context, QUOTA_MRS, length,                      \
                                          SYSTEM_OR(NO_OBJECT, (pd)->context, verb, arguments)); \
        is_registering = is_nested;                                                              \
        mr;                                                                                      \
    })

static struct ibv_mr *reg_soft_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                  unsigned access)
{
    return UNLESS_FAULT(reg_mr, pd->context, NULL, soft_reg_mr(pd, addr, length, iova, access));
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    if (is_soft(pd->context))
        return reg_soft_mr(pd, addr, length, (uintptr_t)addr, access);
    return REGISTER_ON_REAL_DEVICE(ibv_reg_mr, pd, length, (pd, addr, length, access));
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                      int access)
{
    if (is_soft(pd->context))
        return reg_soft_mr(pd, addr, length, iova, access);
    return REGISTER_ON_REAL_DEVICE(ibv_reg_mr_iova, pd, length, (pd, addr, length, iova, access));
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                       unsigned access)
{
    if (is_soft(pd->context))
        return reg_soft_mr(pd, addr, length, iova, access);
    return REGISTER_ON_REAL_DEVICE(ibv_reg_mr_iova2, pd, length, (pd, addr, length, iova, access));
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
                                        uint64_t iova, int fd, int access)
{
    if (is_soft(pd->context))
        return UNLESS_FAULT(reg_mr, pd->context, NULL,
                            soft_reg_dmabuf_mr(pd, offset, length, iova, fd, access));
    return REGISTER_ON_REAL_DEVICE(ibv_reg_dmabuf_mr, pd, length,
                                   (pd, offset, length, iova, fd, access));
}

/* On a software device, each valid request is one of the older verbs. */
static struct ibv_mr *reg_soft_mr_ex(struct ibv_pd *pd, const struct mr_request *request)
{
    uint64_t mask = request->mask;

    if (mask & MR_REQUEST_DMAH || mask >= 2 * MR_REQUEST_BUF)
        return NO_OBJECT;
    if (mask == (MR_REQUEST_FD | MR_REQUEST_FD_OFFSET | MR_REQUEST_IOVA))
        return ibv_reg_dmabuf_mr(pd, request->fd_offset, request->length, request->iova,
                                 request->fd, request->access);
    if ((mask & ~(MR_REQUEST_IOVA | MR_REQUEST_BUF)) != MR_REQUEST_ADDR ||
        (mask & MR_REQUEST_BUF &&
         !soft_buf_holds(request->buf, pd, request->addr, request->length)))
        return null_with_errno(-EINVAL);
    return reg_soft_mr(pd, request->addr, request->length,
                       mask & MR_REQUEST_IOVA ? request->iova : (uintptr_t)request->addr,
                       request->access);
}

EXPORT struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *mr_init_attr)
{
    const struct mr_request *request = (const struct mr_request *)mr_init_attr;

    if (is_soft(pd->context))
        return reg_soft_mr_ex(pd, request);
    return REGISTER_ON_REAL_DEVICE(ibv_reg_mr_ex, pd, request->length, (pd, mr_init_attr));
}

EXPORT struct ibv_mr *ibv_reg_buf_mr(struct ibv_pd *pd, struct ibv_buf *buf, void *addr,
                                     size_t length, int access)
{
    struct mr_request request = {
        .length = length,
        .access = access,
        .mask = MR_REQUEST_BUF | MR_REQUEST_ADDR,
        .addr = addr,
        .buf = buf,
    };

    return ibv_reg_mr_ex(pd, (struct ibv_mr_init_attr *)&request);
}

/* A real device's handle is opaque, so these sets say which copy of libibverbs made it. */
static struct object_set buffers_of_copy[SYSTEM_MAX_COPIES];

static int copy_of_buffer(const struct ibv_buf *buf)
{
    int copy = SYSTEM_MAX_COPIES - 1;

    while (copy > 0 && !object_set_has(&buffers_of_copy[copy], buf))
        copy--;
    return copy;
}

EXPORT void *ibv_alloc_buf(struct ibv_pd *pd, size_t size, struct ibv_buf **buf)
{
    if (is_soft(pd->context))
        return soft_alloc_buf(pd, size, buf);

    int copy = system_copy_of_device(pd->context->device);
    void *start = SYSTEM_OR(NO_OBJECT, pd->context, ibv_alloc_buf, (pd, size, buf));
    if (!start || object_set_add(&buffers_of_copy[copy], *buf))
        return start;
    SYSTEM_IN(copy, ibv_free_buf)(*buf);
    return null_with_errno(-ENOMEM);
}

EXPORT void ibv_free_buf(struct ibv_buf *buf)
{
    if (soft_owns_buf(buf)) {
        soft_free_buf(buf);
        return;
    }

    int copy = copy_of_buffer(buf);
    object_set_remove(&buffers_of_copy[copy], buf);
    SYSTEM_IN(copy, ibv_free_buf)(buf);
}

EXPORT int ibv_export_buf_dmabuf_fd(struct ibv_buf *buf)
{
    if (soft_owns_buf(buf))
        return minus_one_with_errno(-ENODATA);
    return SYSTEM_IN(copy_of_buffer(buf), ibv_export_buf_dmabuf_fd)(buf);
}

// clang-format off
FALLIBLE_ACCOUNTED(int, rereg_mr, mr->context, IBV_REREG_MR_ERR_INPUT,
     (struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length, int access),
     (mr, flags, pd, addr, length, access))
DESTROY(dereg_mr, mr, QUOTA_MRS, mr->length, soft_dereg_mr,
        SYSTEM_OF(mr->context->device, ibv_dereg_mr))
// clang-format on
