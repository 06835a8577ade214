/*
 * Gives libmlx5 the habits of other providers. When this library is preloaded after fairverbs, it
 * lies between the verbs library and libibverbs. $PROVIDER_HABITS lists the habits:
 *
 *   reenters         ibv_create_qp() goes through the context's create_qp_ex, as on ionic.
 *   reads-send-cq    A post aborts unless qp->send_cq is the QP's own CQ, which bnxt_re uses.
 *   refuses-in-err   A QP in the error state refuses posts, as on erdma and mana.
 *   no-rc            There are no RC QPs, as on EFA.
 *   iwarp            A QP goes from RTR to RTS by itself and reports no state, as under iWARP.
 *   no-channels      There are no completion channels, so the gate cannot work.
 *
 * The card has the habit of flushing with no event.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "card.h"

#define EXPORT __attribute__((visibility("default")))
#define REAL(function) ((typeof(&(function)))dlsym(dlopen("libibverbs.so.1", RTLD_NOW), #function))

static struct verbs_context provider;
static struct ibv_cq *send_cqs[2 * CARD_OBJECTS]; /* By the QP's handle. */

static bool has_habit(const char *name)
{
    const char *habits = getenv("PROVIDER_HABITS");

    return habits && strstr(habits, name);
}

static bool is_in_error(struct ibv_qp *qp)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attributes;

    return REAL(ibv_query_qp)(qp, &attributes, IBV_QP_STATE, &init) == 0 &&
           attributes.qp_state == IBV_QPS_ERR;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
    if (has_habit("reads-send-cq") && qp->send_cq != send_cqs[qp->handle])
        abort();
    if (!has_habit("refuses-in-err") || !is_in_error(qp))
        return provider.context.ops.post_send(qp, wr, bad_wr);
    *bad_wr = wr;
    return EINVAL;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
    errno = EOPNOTSUPP;

    struct ibv_qp *qp = has_habit("no-rc") && init->qp_type == IBV_QPT_RC
                            ? NULL
                            : provider.create_qp_ex(context, init);
    if (qp)
        send_cqs[qp->handle] = init->send_cq;
    return qp;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = REAL(ibv_open_device)(device);

    if (!context)
        return NULL;
    provider = *verbs_get_ctx(context);
    context->ops.post_send = post_send;
    verbs_get_ctx(context)->create_qp_ex = create_qp_ex;
    if (has_habit("iwarp"))
        device->transport_type = IBV_TRANSPORT_IWARP;
    return context;
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    struct ibv_qp_init_attr_ex extended = {.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};

    memcpy(&extended, qp_init_attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));

    struct ibv_qp *qp = (has_habit("reenters") ? verbs_get_ctx(pd->context)->create_qp_ex
                                               : create_qp_ex)(pd->context, &extended);
    qp_init_attr->cap = extended.cap;
    return qp;
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    int error = REAL(ibv_modify_qp)(qp, attr, attr_mask);
    struct ibv_qp_attr to_rts = *attr;

    if (error || !has_habit("iwarp") || !(attr_mask & IBV_QP_STATE) ||
        attr->qp_state != IBV_QPS_RTR)
        return error;
    to_rts.qp_state = IBV_QPS_RTS;
    return REAL(ibv_modify_qp)(qp, &to_rts,
                               IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                   IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

EXPORT int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
                        struct ibv_qp_init_attr *init_attr)
{
    int error = REAL(ibv_query_qp)(qp, attr, attr_mask, init_attr);

    if (has_habit("iwarp"))
        attr->qp_state = IBV_QPS_RESET;
    return error;
}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
    errno = EOPNOTSUPP;
    return has_habit("no-channels") ? NULL : REAL(ibv_create_comp_channel)(context);
}
