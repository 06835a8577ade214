#include "tenant/verbs/hidden_qp.h"

#include "tenant/verbs/driver.h"

/* One for each event that a program takes without polling. */
#define MOST_UNPOLLED 1024

static struct ibv_qp_init_attr init_for(struct ibv_cq *cq, uint32_t depth)
{
    return (struct ibv_qp_init_attr){
        .send_cq = cq,
        .recv_cq = cq,
        .cap = {.max_send_wr = depth, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
    };
}

/* Takes a new QP, which may be NULL, through INIT to ERR or RTS. It will never send a packet. */
static struct ibv_qp *bring_to(struct ibv_qp *qp, enum ibv_qp_state last)
{
    static const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                        IBV_QP_MAX_QP_RD_ATOMIC,
        [IBV_QPS_ERR] = 0,
    };
    struct ibv_qp_attr attributes = {.port_num = 1, .path_mtu = IBV_MTU_256, .ah_attr.port_num = 1};
    int error = 0;

    if (!qp)
        return NULL;
    attributes.dest_qp_num = qp->qp_num;
    while (!error && attributes.qp_state != last) {
        bool skips = last == IBV_QPS_ERR && attributes.qp_state == IBV_QPS_INIT;

        attributes.qp_state = skips ? IBV_QPS_ERR : attributes.qp_state + 1;
        error = DRIVER(qp->context, modify_qp)(qp, &attributes,
                                               IBV_QP_STATE | masks[attributes.qp_state]);
    }
    if (!error)
        return qp;
    DRIVER(qp->context, destroy_qp)(qp);
    return null_with_errno(-error);
}

struct ibv_qp *hidden_qp_create_failed(struct gated_context *context, struct ibv_cq *cq)
{
    struct ibv_qp_init_attr init = init_for(cq, min_u64(cq->cqe, MOST_UNPOLLED));

    return bring_to(DRIVER(context->verbs, create_qp)(context->pd, &init), IBV_QPS_ERR);
}

/* What is made before a failure goes with the context, which is then closed. */
int hidden_qp_create_control(struct gated_context *context)
{
    struct gate_control *control = &context->preemption;

    control->tickets = soft_create_cq(context->verbs, GATE_TICKETS, NULL, NULL, 0);
    control->releases = soft_create_cq(context->verbs, GATE_TICKETS, NULL, NULL, 0);
    if (!control->tickets || !control->releases)
        return -errno;

    struct ibv_qp_init_attr init = init_for(control->releases, GATE_TICKETS);
    control->releaser = bring_to(soft_create_control_qp(context->pd, &init, false), IBV_QPS_RTS);
    if (!control->releaser)
        return -errno;
    init = init_for(control->tickets, GATE_TICKETS);
    control->control = bring_to(soft_create_control_qp(context->pd, &init, true), IBV_QPS_RTS);
    return control->control ? 0 : -errno;
}
