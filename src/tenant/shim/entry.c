/*
 * The exported verbs, but for those of device_entry.c and memory_entry.c. The library overrides
 * every function that takes a device or an object that fv0 can have. The program's other calls go
 * straight to its own libibverbs. A new verb also needs a line in versions.map.
 *
 * Posting and polling do not pass through this file: verbs.h calls them through the context's
 * function pointers.
 *
 * Any thread may call these functions. The file has no state and takes no lock.
 */
#include "tenant/fv0/core/events.h"
#include "tenant/fv0/provider/get_event.h"
#include "tenant/fv0/provider/open.h"
#include "tenant/fv0/provider/pd.h"
#include "tenant/fv0/provider/query.h"
#include "tenant/fv0/queues/ah.h"
#include "tenant/fv0/queues/qp.h"
#include "tenant/fv0/queues/srq.h"
#include "tenant/shim/dispatch.h"
#include "tenant/wrapper/ah.h"
#include "tenant/wrapper/cq.h"
#include "tenant/wrapper/events.h"
#include "tenant/wrapper/open.h"
#include "tenant/wrapper/qp.h"

/* verbs.h wraps this function in a macro of the same name. */
#undef ibv_query_port

/* Private to rdma-core, whose ibv_devinfo uses it. */
int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned index, int *type);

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

EXPORT int _ibv_query_comp_cntr_caps(struct ibv_context *context, struct ibv_comp_cntr_caps *caps,
                                     size_t caps_size)
{
    memset(caps, 0, caps_size);
    return is_soft(context) ? NO_SUPPORT
                            : SYSTEM_OR(NO_SUPPORT, context, _ibv_query_comp_cntr_caps,
                                        (context, caps, caps_size));
}

/* On an RC QP the device would count the gate's chunks, and not the program's requests. */
EXPORT int ibv_qp_attach_comp_cntr(struct ibv_qp *qp, struct ibv_comp_cntr *comp_cntr,
                                   struct ibv_qp_attach_comp_cntr_attr *attr)
{
    struct gated_context *gated = gated_context_of(qp->context);

    if (is_soft(qp->context) || (gated && qp->qp_type == IBV_QPT_RC && gated_qp_in(gated, qp)))
        return NO_SUPPORT;
    return SYSTEM_OR(NO_SUPPORT, qp->context, ibv_qp_attach_comp_cntr, (qp, comp_cntr, attr));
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
EITHER(int, ibv_query_port_speed, context, soft_query_port_speed(context, port_num, port_speed),
       SYSTEM_OR(NO_SUPPORT, context, ibv_query_port_speed, (context, port_num, port_speed)),
       (struct ibv_context *context, uint32_t port_num, uint64_t *port_speed))
GATED(int, get_async_event,
      (struct ibv_context *context, struct ibv_async_event *event), (context, event))

FALLIBLE_GATED(struct ibv_pd *, alloc_pd, context, NULL, (struct ibv_context *context), (context))
DESTROY(dealloc_pd, pd, QUOTA_PDS, 0, soft_dealloc_pd, SYSTEM_OF(pd->context->device, ibv_dealloc_pd))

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
/* The program may name the CQ by the hidden one that it found in a QP. */
EITHER(int, ibv_destroy_cq, cq->context,
       UNLESS_FAULT(destroy_cq, cq->context, errno, gated_destroy_cq(cq)),
       REFUNDED(gated_cq_resolve(cq), QUOTA_CQS, 0, gated_destroy_cq(cq)), (struct ibv_cq *cq))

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
       op == IBV_WR_SEND ? SYSTEM_OR(0, qp->context, ibv_query_qp_data_in_order, (qp, op, flags)) : 0,
       (struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags))

VERB(struct ibv_qp_ex *, qp_to_qp_ex, qp->context, (struct ibv_qp *qp), (qp))
FALLIBLE_GATED(int, resize_cq, cq->context, errno, (struct ibv_cq *cq, int cqe), (cq, cqe))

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
SYSTEM_ONLY(struct ibv_dmah *, alloc_dmah, context, NO_OBJECT,
            (struct ibv_context *context, struct ibv_dmah_init_attr *attr), (context, attr))
SYSTEM_ONLY(struct ibv_comp_cntr *, create_comp_cntr, context, NO_OBJECT,
            (struct ibv_context *context, struct ibv_comp_cntr_init_attr *cc_attr),
            (context, cc_attr))
SYSTEM_ONLY_VOID(unimport_pd, pd)
SYSTEM_ONLY_VOID(unimport_mr, mr)
SYSTEM_ONLY_VOID(unimport_dm, dm)
// clang-format on
