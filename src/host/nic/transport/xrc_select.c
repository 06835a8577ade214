#include "host/nic/transport/xrc_select.h"

#include "host/nic/verbs/directory.h"
#include "host/nic/verbs/xrc.h"

struct srq *xrc_find_srq(const struct qp *qp, uint32_t number)
{
    if (likely(qp->srq && qp->srq->number == number))
        return qp->srq;

    struct srq *srq = directory_find_srq(qp->context->nic, number);
    return srq && srq->xrcd->domain == qp->xrc->domain ? srq : NULL;
}

bool xrc_select(struct qp *qp, uint32_t number, bool is_mid_message)
{
    struct srq *srq = xrc_find_srq(qp, number);

    if (!srq || srq == qp->srq)
        return srq;
    if (is_mid_message || qp->responder.has_receive)
        return false;
    list_remove(&qp->xrc->srq_link);
    list_append(&srq->selecting_qps, &qp->xrc->srq_link);
    qp->srq = srq;
    qp->receive_cq = srq->cq;
    qp->responder.context = srq->context;
    qp->responder.handle = XRC_HANDLE_OFFSET + srq->handle;
    return true;
}

void xrc_deselect(struct qp *qp)
{
    list_remove(&qp->xrc->srq_link);
    qp->srq = NULL;
    qp->receive_cq = NULL;
    qp->responder.context = NULL;
    qp->responder.has_receive = false;
}

void xrc_deselect_all(struct srq *srq)
{
    list_for_each (receiver, &srq->selecting_qps, struct xrc_receiver, srq_link)
        xrc_deselect(receiver->qp);
}
