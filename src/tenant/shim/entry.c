/*
 * The exported symbols of the drop-in libibverbs.so.1. It overrides every function that takes a
 * device or a verbs object, because the system's version would crash on an object of fv0. Every
 * other symbol resolves to the system's library.
 *
 * A verb goes to fv0's provider (soft_NAME), to the system's library, or to the gate's wrapper
 * (gated_NAME), which then calls one of those two. Posting and polling do not pass through this
 * file: verbs.h calls them through the context's function pointers.
 *
 * Any thread may call these functions. The file has no state and takes no lock.
 */
#include <stdlib.h>

#include "abi/limits.h"
#include "tenant/common/errors.h"
#include "tenant/common/system.h"
#include "tenant/fv0/core/events.h"
#include "tenant/fv0/core/faults.h"
#include "tenant/fv0/mr/register.h"
#include "tenant/fv0/provider/device.h"
#include "tenant/fv0/provider/get_event.h"
#include "tenant/fv0/provider/open.h"
#include "tenant/fv0/provider/pd.h"
#include "tenant/fv0/provider/query.h"
#include "tenant/fv0/queues/ah.h"
#include "tenant/fv0/queues/qp.h"
#include "tenant/fv0/queues/srq.h"
#include "tenant/wrapper/accounting.h"
#include "tenant/wrapper/ah.h"
#include "tenant/wrapper/cq.h"
#include "tenant/wrapper/events.h"
#include "tenant/wrapper/open.h"
#include "tenant/wrapper/qp.h"

/* verbs.h wraps these in macros of the same names. */
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

#define EXPORT __attribute__((visibility("default")))

/* Private to rdma-core, whose ibv_devinfo uses it. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned index, int *type);

/* The system's libibverbs may be too old to declare this function. */
int ibv_query_port_speed(struct ibv_context *context, uint32_t port_num, uint64_t *port_speed);

static bool is_soft(const struct ibv_context *context)
{
    return soft_owns(context->device);
}

#define NO_OBJECT null_with_errno(-EOPNOTSUPP)
#define NO_SUPPORT positive_errno(-EOPNOTSUPP)

/*
 * Each macro below defines one exported verb. EITHER evaluates `ours` on a software device and
 * `theirs` on a real device. In VERB_AS `theirs` is the system's function, and in VERB `ours` is
 * soft_NAME as well.
 */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists.
#define VERB_AS(type, name, context, ours, parameters, arguments) \
    EITHER(type, name, context, ours, SYSTEM(name) arguments, parameters)
#define EITHER(type, name, context, ours, theirs, parameters) \
    EXPORT type name parameters                               \
    {                                                         \
        return is_soft(context) ? (ours) : (theirs);          \
    }
#define VERB(type, name, context, parameters, arguments) \
    VERB_AS(type, ibv_##name, context, soft_##name arguments, parameters, arguments)
/* A verb that goes to the gate's wrapper, on either kind of device. */
#define GATED(type, name, parameters, arguments) \
    EXPORT type ibv_##name parameters            \
    {                                            \
        return gated_##name arguments;           \
    }
/*
 * With FALLIBLE, `fairverbs fault` can make the verb fail on a software device. The verb then
 * returns `failure` with errno set. With ACCOUNTED, quotas and markings apply on a real device.
 */
#define UNLESS_FAULT(name, context, failure, call) \
    (faults_inject(context, VERB_##name) ? (failure) : (call))
#define FALLIBLE(type, name, context, failure, parameters, arguments) \
    VERB_AS(type, ibv_##name, context,                                \
            UNLESS_FAULT(name, context, failure, soft_##name arguments), parameters, arguments)
#define FALLIBLE_ACCOUNTED(type, name, context, failure, parameters, arguments)                    \
    EITHER(type, ibv_##name, context, UNLESS_FAULT(name, context, failure, soft_##name arguments), \
           accounting_##name arguments, parameters)
/* A verb that destroys an object, and on a real device refunds the object's quota. */
#define DESTROY(name, object, quota, size_bytes, ours, theirs)             \
    EITHER(int, ibv_##name, (object)->context,                             \
           UNLESS_FAULT(name, (object)->context, errno, ours(object)),     \
           REFUNDED((object)->context, quota, size_bytes, theirs(object)), \
           (struct ibv_##object * object))
#define FALLIBLE_GATED(type, name, context, failure, parameters, arguments)                      \
    EXPORT type ibv_##name parameters                                                            \
    {                                                                                            \
        return is_soft(context) && faults_inject(context, VERB_##name) ? (failure)               \
                                                                       : gated_##name arguments; \
    }
/* A verb that software devices do not support. */
#define SYSTEM_ONLY(type, name, context, refusal, parameters, arguments) \
    VERB_AS(type, ibv_##name, context, refusal, parameters, arguments)
#define SYSTEM_ONLY_VOID(name, object)                  \
    EXPORT void ibv_##name(struct ibv_##object *object) \
    {                                                   \
        if (!is_soft(object->context))                  \
            SYSTEM(ibv_##name)(object);                 \
    }
// NOLINTEND(bugprone-macro-parentheses)

/* The slot after the terminating NULL holds the system's own list, so that both can be freed. */
EXPORT struct ibv_device **ibv_get_device_list(int *num_devices)
{
    int real_count = 0;
    struct ibv_device **real = SYSTEM(ibv_get_device_list)(&real_count);
    struct ibv_device **list = calloc(real_count + LIMIT_DEVICES + 2, sizeof(struct ibv_device *));
    int count = 0;

    if (!list) {
        if (real)
            SYSTEM(ibv_free_device_list)(real);
        return null_with_errno(-ENOMEM);
    }
    /* With this variable mlx5 omits its locks, and aborts when the gate's progress thread posts. */
    if (real_count)
        unsetenv("MLX5_SINGLE_THREADED");
    for (; count < real_count; count++)
        list[count] = real[count];

    int soft_count = soft_list_devices(list + count);
    count += soft_count > 0 ? soft_count : 0;
    list[count + 1] = (struct ibv_device *)real;
    if (!count && soft_count < 0) {
        ibv_free_device_list(list);
        return null_with_errno(soft_count);
    }
    if (num_devices)
        *num_devices = count;
    return list;
}

EXPORT void ibv_free_device_list(struct ibv_device **list)
{
    size_t count = 0;

    while (list[count])
        count++;
    if (list[count + 1])
        SYSTEM(ibv_free_device_list)((struct ibv_device **)list[count + 1]);
    free(list);
}

EXPORT const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

EXPORT int ibv_get_device_index(struct ibv_device *device)
{
    return soft_owns(device) ? soft_get_device_index(device) : SYSTEM(ibv_get_device_index)(device);
}

EXPORT __be64 ibv_get_device_guid(struct ibv_device *device)
{
    return soft_owns(device) ? soft_get_device_guid(device) : SYSTEM(ibv_get_device_guid)(device);
}

/* The fault checks are installed after the gate, so that they see only the program's calls. */
EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = gated_open_device(device);

    if (context && is_soft(context))
        faults_patch(context);
    return context;
}

EXPORT struct ibv_context *ibv_import_device(int cmd_fd)
{
    return soft_owns_descriptor(cmd_fd) ? NO_OBJECT : SYSTEM(ibv_import_device)(cmd_fd);
}

/* A software device needs no preparation for a fork, so only real devices can change the answer. */
EXPORT enum ibv_fork_status ibv_is_fork_initialized(void)
{
    int saved_errno = errno, real_count = 0;
    struct ibv_device **real = SYSTEM(ibv_get_device_list)(&real_count);

    if (real)
        SYSTEM(ibv_free_device_list)(real);
    errno = saved_errno;
    return real_count ? SYSTEM(ibv_is_fork_initialized)() : IBV_FORK_UNNEEDED;
}

EXPORT int ibv_query_port_speed(struct ibv_context *context, uint32_t port_num,
                                uint64_t *port_speed)
{
    if (is_soft(context))
        return soft_query_port_speed(context, port_num, port_speed);
    return SYSTEM(ibv_query_port_speed)
               ? SYSTEM(ibv_query_port_speed)(context, port_num, port_speed)
               : NO_SUPPORT;
}

/*
 * Acknowledging only counts in the object's public struct, so the system's version suits fv0 too.
 */
EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned nevents)
{
    SYSTEM(ibv_ack_cq_events)(gated_cq_resolve(cq), nevents);
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
    SYSTEM(ibv_ack_async_event)(event);
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                             unsigned access)
{
    if (is_soft(pd->context))
        return UNLESS_FAULT(reg_mr, pd->context, NULL, soft_reg_mr(pd, addr, length, iova, access));
    /*
     * The system's ibv_reg_mr() and ibv_reg_mr_iova() call the exported ibv_reg_mr_iova2(), which
     * is ours. Calling either of them would charge the region twice.
     */
    return CHARGED(pd->context, QUOTA_MRS, length,
                   SYSTEM(ibv_reg_mr_iova2)(pd, addr, length, iova, access));
}

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
    return reg_mr(pd, addr, length, (uintptr_t)addr, access);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                      int access)
{
    return reg_mr(pd, addr, length, iova, access);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                       unsigned access)
{
    return reg_mr(pd, addr, length, iova, access);
}

// clang-format off
GATED(int, close_device, (struct ibv_context *context), (context))
FALLIBLE_ACCOUNTED(int, query_device, context, errno,
     (struct ibv_context *context, struct ibv_device_attr *device_attr), (context, device_attr))
FALLIBLE(int, query_port, context, errno,
     (struct ibv_context *context, uint8_t port_num, struct _compat_ibv_port_attr *port_attr),
     (context, port_num, port_attr))
VERB(int, query_gid, context,
     (struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid),
     (context, port_num, index, gid))
VERB(int, query_gid_type, context,
     (struct ibv_context *context, uint8_t port, unsigned index, int *type),
     (context, port, index, type))
VERB_AS(int, _ibv_query_gid_ex, context,
        soft_query_gid_ex(context, port_num, gid_index, entry, flags, entry_size),
        (struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
         struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size),
        (context, port_num, gid_index, entry, flags, entry_size))
VERB_AS(ssize_t, _ibv_query_gid_table, context,
        soft_query_gid_table(context, entries, max_entries, flags, entry_size),
        (struct ibv_context *context, struct ibv_gid_entry *entries, size_t max_entries,
         uint32_t flags, size_t entry_size),
        (context, entries, max_entries, flags, entry_size))
VERB(int, query_pkey, context,
     (struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey),
     (context, port_num, index, pkey))
VERB(int, get_pkey_index, context,
     (struct ibv_context *context, uint8_t port_num, __be16 pkey), (context, port_num, pkey))
GATED(int, get_async_event,
      (struct ibv_context *context, struct ibv_async_event *event), (context, event))

FALLIBLE_GATED(struct ibv_pd *, alloc_pd, context, NULL, (struct ibv_context *context), (context))
DESTROY(dealloc_pd, pd, QUOTA_PDS, 0, soft_dealloc_pd, SYSTEM(ibv_dealloc_pd))
DESTROY(dereg_mr, mr, QUOTA_MRS, mr->length, soft_dereg_mr, SYSTEM(ibv_dereg_mr))

FALLIBLE(struct ibv_comp_channel *, create_comp_channel, context, NULL,
     (struct ibv_context *context), (context))
VERB(int, destroy_comp_channel, channel->context, (struct ibv_comp_channel *channel), (channel))
GATED(int, get_cq_event,
     (struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context),
     (channel, cq, cq_context))
FALLIBLE_GATED(struct ibv_cq *, create_cq, context, NULL,
      (struct ibv_context *context, int cqe, void *cq_context, struct ibv_comp_channel *channel,
      int comp_vector),
     (context, cqe, cq_context, channel, comp_vector))
DESTROY(destroy_cq, cq, QUOTA_CQS, 0, gated_destroy_cq, gated_destroy_cq)

FALLIBLE_GATED(struct ibv_qp *, create_qp, pd->context, NULL,
      (struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr), (pd, qp_init_attr))
FALLIBLE_GATED(int, modify_qp, qp->context, errno,
      (struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask), (qp, attr, attr_mask))
FALLIBLE_GATED(int, query_qp, qp->context, errno,
      (struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
      struct ibv_qp_init_attr *init_attr),
     (qp, attr, attr_mask, init_attr))
DESTROY(destroy_qp, qp, QUOTA_QPS, 0, gated_destroy_qp, gated_destroy_qp)
/*
 * The verb asks whether all the bytes of a request land in order. fv0 guarantees only that the last
 * byte lands last, and the gate may split any request other than a SEND.
 */
EITHER(int, ibv_query_qp_data_in_order, qp->context, 0,
       op == IBV_WR_SEND ? SYSTEM(ibv_query_qp_data_in_order)(qp, op, flags) : 0,
       (struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags))

VERB(struct ibv_qp_ex *, qp_to_qp_ex, qp->context, (struct ibv_qp *qp), (qp))
FALLIBLE_GATED(int, resize_cq, cq->context, errno, (struct ibv_cq *cq, int cqe), (cq, cqe))
FALLIBLE_ACCOUNTED(int, rereg_mr, mr->context, IBV_REREG_MR_ERR_INPUT,
     (struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length, int access),
     (mr, flags, pd, addr, length, access))
EITHER(struct ibv_mr *, ibv_reg_dmabuf_mr, pd->context, NO_OBJECT,
       CHARGED(pd->context, QUOTA_MRS, length,
               SYSTEM(ibv_reg_dmabuf_mr)(pd, offset, length, iova, fd, access)),
       (struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd, int access))

FALLIBLE(struct ibv_srq *, create_srq, pd->context, NULL,
     (struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr), (pd, srq_init_attr))
VERB(int, modify_srq, srq->context,
     (struct ibv_srq *srq, struct ibv_srq_attr *srq_attr, int srq_attr_mask),
     (srq, srq_attr, srq_attr_mask))
VERB(int, query_srq, srq->context,
     (struct ibv_srq *srq, struct ibv_srq_attr *srq_attr), (srq, srq_attr))
FALLIBLE(int, destroy_srq, srq->context, errno, (struct ibv_srq *srq), (srq))

FALLIBLE_ACCOUNTED(struct ibv_ah *, create_ah, pd->context, NULL,
     (struct ibv_pd *pd, struct ibv_ah_attr *attr), (pd, attr))
EITHER(struct ibv_ah *, ibv_create_ah_from_wc, pd->context,
       soft_create_ah_from_wc(pd, wc, grh, port_num),
       accounting_create_ah_from_wc(pd, wc, grh, port_num),
       (struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *grh, uint8_t port_num))
VERB(int, init_ah_from_wc, context,
     (struct ibv_context *context, uint8_t port_num, struct ibv_wc *wc, struct ibv_grh *grh,
      struct ibv_ah_attr *ah_attr),
     (context, port_num, wc, grh, ah_attr))
GATED(int, destroy_ah, (struct ibv_ah *ah), (ah))
SYSTEM_ONLY(int, resolve_eth_l2_from_gid, context, NO_SUPPORT,
            (struct ibv_context *context, struct ibv_ah_attr *attr,
             uint8_t eth_mac[ETHERNET_LL_SIZE], uint16_t *vid),
            (context, attr, eth_mac, vid))
FALLIBLE(int, attach_mcast, qp->context, errno,
     (struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid), (qp, gid, lid))
VERB(int, detach_mcast, qp->context,
     (struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid), (qp, gid, lid))

SYSTEM_ONLY(int, query_ece, qp->context, NO_SUPPORT,
            (struct ibv_qp *qp, struct ibv_ece *ece), (qp, ece))
SYSTEM_ONLY(int, set_ece, qp->context, NO_SUPPORT,
            (struct ibv_qp *qp, struct ibv_ece *ece), (qp, ece))
SYSTEM_ONLY(struct ibv_pd *, import_pd, context, NO_OBJECT,
            (struct ibv_context *context, uint32_t pd_handle), (context, pd_handle))
SYSTEM_ONLY(struct ibv_mr *, import_mr, pd->context, NO_OBJECT,
            (struct ibv_pd *pd, uint32_t mr_handle), (pd, mr_handle))
SYSTEM_ONLY(struct ibv_dm *, import_dm, context, NO_OBJECT,
            (struct ibv_context *context, uint32_t dm_handle), (context, dm_handle))
SYSTEM_ONLY_VOID(unimport_pd, pd)
SYSTEM_ONLY_VOID(unimport_mr, mr)
SYSTEM_ONLY_VOID(unimport_dm, dm)
// clang-format on
