#include "tenant/wrapper/hidden_qp.h"

#include <netinet/in.h>

#include "tenant/common/errors.h"

/* A notification QP uses a slot for each event that the program takes without polling. */
#define MAX_UNPOLLED 1024

static const struct ibv_ah_attr no_path = {.port_num = 1};

static struct ibv_qp_init_attr init_for(struct ibv_cq *cq, uint32_t depth)
{
    return (struct ibv_qp_init_attr){
        .send_cq = cq,
        .recv_cq = cq,
        .cap = {.max_send_wr = depth, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
    };
}

/* Changes a QP's state, with the QP as its own peer on `path`. Returns 0 or a positive errno. */
static int modify_to(struct ibv_qp *qp, enum ibv_qp_state state, const struct ibv_ah_attr *path)
{
    static const int masks[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                        IBV_QP_MAX_QP_RD_ATOMIC,
        [IBV_QPS_ERR] = 0,
    };
    struct ibv_qp_attr attributes = {.qp_state = state,
                                     .path_mtu = IBV_MTU_256,
                                     .dest_qp_num = qp->qp_num,
                                     .ah_attr = *path,
                                     .port_num = path->port_num};

    return PROVIDER(qp->context, modify_qp)(qp, &attributes, IBV_QP_STATE | masks[state]);
}

/*
 * Takes a new QP, which may be NULL, to RTS or ERR, and destroys it on failure. The QP never sends
 * a packet. If the path has a GID, the QP tries to pass through RTS on its way to ERR, because mlx5
 * refuses sends on a QP that has never been in RTS.
 */
static struct ibv_qp *bring_to(struct ibv_qp *qp, enum ibv_qp_state last,
                               const struct ibv_ah_attr *path)
{
    if (!qp)
        return NULL;

    int error = modify_to(qp, IBV_QPS_INIT, path);
    if (!error && (last == IBV_QPS_RTS || path->is_global) &&
        !(error = modify_to(qp, IBV_QPS_RTR, path)))
        error = modify_to(qp, IBV_QPS_RTS, path);
    if (last == IBV_QPS_ERR)
        error = modify_to(qp, IBV_QPS_ERR, path);
    if (!error)
        return qp;
    PROVIDER(qp->context, destroy_qp)(qp);
    return null_with_errno(-error);
}

/*
 * Prefers an IPv4 GID. For a link-local GID that the host does not use, the kernel may start
 * neighbour discovery on the link.
 */
static struct ibv_ah_attr find_path_to_self(const struct gated_context *context)
{
    struct ibv_ah_attr path = no_path;
    struct ibv_port_attr port;
    union ibv_gid gid;

    for (uint8_t number = 1; number <= context->port_count && !path.is_global; number++) {
        if (ibv_query_port(context->provider.verbs, number, &port) || port.state != IBV_PORT_ACTIVE)
            continue;
        for (int i = 0;
             i < port.gid_tbl_len && i <= UINT8_MAX && !IN6_IS_ADDR_V4MAPPED(path.grh.dgid.raw);
             i++) {
            if (!ibv_query_gid(context->provider.verbs, number, i, &gid) &&
                gid.global.interface_id && (!path.is_global || IN6_IS_ADDR_V4MAPPED(gid.raw)))
                path = (struct ibv_ah_attr){{gid, .sgid_index = i, .hop_limit = 1},
                                            port.lid,
                                            .is_global = true,
                                            .port_num = number};
        }
    }
    return path;
}

struct ibv_qp *hidden_qp_create_notifier(struct gated_context *context, struct ibv_cq *cq)
{
    struct ibv_qp_init_attr init = init_for(cq, min_u64(cq->cqe, MAX_UNPOLLED));
    bool needs_rts = context->provider.traits.needs_rts_to_flush;
    struct ibv_ah_attr path = needs_rts ? find_path_to_self(context) : no_path;

    if (needs_rts)
        init.cap.max_recv_wr = init.cap.max_send_wr;
    return bring_to(provider_create_qp(context->pd, &init), IBV_QPS_ERR, &path);
}

static int create_control(struct gated_context *context, struct gate_control *control)
{
    control->tickets = soft_create_cq(context->provider.verbs, GATE_TICKETS, NULL, NULL, 0);
    control->releases = soft_create_cq(context->provider.verbs, GATE_TICKETS, NULL, NULL, 0);
    if (!control->tickets || !control->releases)
        return -errno;

    struct ibv_qp_init_attr init = init_for(control->releases, GATE_TICKETS);
    control->releaser =
        bring_to(soft_create_control_qp(context->pd, &init, false), IBV_QPS_RTS, &no_path);
    if (!control->releaser)
        return -errno;
    init = init_for(control->tickets, GATE_TICKETS);
    control->control =
        bring_to(soft_create_control_qp(context->pd, &init, true), IBV_QPS_RTS, &no_path);
    return control->control ? 0 : -errno;
}

/* Objects that are kept are destroyed with the provider's context. */
int hidden_qp_create_control(struct gated_context *context, struct gate_control *control)
{
    int error = create_control(context, control);

    if (error && control->releaser)
        soft_destroy_qp(control->releaser);
    if (error && control->releases)
        soft_destroy_cq(control->releases);
    if (error && control->tickets)
        soft_destroy_cq(control->tickets);
    return error;
}
