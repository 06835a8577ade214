#include "tenant/fv0/queues/xrc_qp.h"

#include <stdlib.h>

#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/fv0/queues/qp.h"
#include "tenant/fv0/queues/xrcd.h"

#define OPEN_QP_ATTRIBUTES (IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE)

/* Its state is always RESET, so every post to a receive QP is refused. */
static struct qp_page page_without_queues;

/* `request` creates or opens the QP, and lacks only the domain's handle. */
static struct ibv_qp *hold_receive_qp(struct ibv_context *verbs, struct ibv_xrcd *xrcd,
                                      struct request request, void *qp_context)
{
    bool creates = request.type == REQUEST_CREATE_XRC_RECEIVER;
    struct reply reply;

    if (!xrcd || xrcd->context != verbs)
        return null_with_errno(-EINVAL);

    struct soft_qp *qp = calloc(1, sizeof(*qp));
    if (!qp)
        return NULL;
    qp->verbs = (struct ibv_qp){
        .context = verbs,
        .qp_context = qp_context,
        .state = creates ? IBV_QPS_RESET : IBV_QPS_UNKNOWN,
        .qp_type = IBV_QPT_XRC_RECV,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .cond = PTHREAD_COND_INITIALIZER,
    };
    qp->context = soft_context_of(verbs);
    qp->page = &page_without_queues;
    request.handle = soft_xrcd_of(xrcd)->handle;
    process_lock();

    /* An open QP can have an event at once, and an event for an unknown handle is dropped. */
    pthread_mutex_lock(&qp->context->events_lock);
    int error = context_call(qp->context, &request, &reply);
    if (!error) {
        qp->verbs.handle = qp->handle = reply.handle;
        qp->verbs.qp_num = creates ? reply.number : request.qp_number;
        table_put(&qp->context->qps, reply.handle, qp);
    }
    pthread_mutex_unlock(&qp->context->events_lock);
    process_unlock();
    if (!error)
        return &qp->verbs;
    free(qp);
    return null_with_errno(error);
}

struct ibv_qp *xrc_create_receive_qp(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init)
{
    struct ibv_qp *qp =
        hold_receive_qp(verbs, init->comp_mask & IBV_QP_INIT_ATTR_XRCD ? init->xrcd : NULL,
                        (struct request){.type = REQUEST_CREATE_XRC_RECEIVER}, init->qp_context);

    if (qp)
        init->cap = (struct ibv_qp_cap){0};
    return qp;
}

struct ibv_qp *soft_open_qp(struct ibv_context *verbs, struct ibv_qp_open_attr *attributes)
{
    struct request request = {.type = REQUEST_OPEN_XRC_RECEIVER, .qp_number = attributes->qp_num};
    uint32_t mask = attributes->comp_mask;

    if (mask & ~(OPEN_QP_ATTRIBUTES | IBV_QP_OPEN_ATTR_CONTEXT))
        return null_with_errno(-EOPNOTSUPP);
    if ((OPEN_QP_ATTRIBUTES & ~mask) || attributes->qp_type != IBV_QPT_XRC_RECV)
        return null_with_errno(-EINVAL);
    return hold_receive_qp(verbs, attributes->xrcd, request, attributes->qp_context);
}
