#include "host/cm/queries.h"

#include <errno.h>

#include "host/nic/control/address.h"

#define DEFAULT_PKEY 0xffff
#define MATCH_DEVICE_BY_GUID UINT32_MAX
#define SELECT_EXACTLY 2

/* An id that is bound to a wildcard is on no device. */
static bool has_device(const struct cm_id *id)
{
    return id->stage != CM_STAGE_NEW && !cm_addr_is_any(&id->source);
}

void cm_query_route(const struct cm_id *id, struct rdma_ucm_query_route_resp *route)
{
    struct ib_user_path_rec *path = &route->ib_route[0];
    const struct cm_end *end = &id->end;

    cm_addr_write(&id->source, &route->src_addr);
    cm_addr_write(&id->destination, &route->dst_addr);
    route->ibdev_index = MATCH_DEVICE_BY_GUID;
    if (!has_device(id))
        return;
    route->node_guid = id->device->guid;
    route->port_num = ADDRESS_PORT_NUMBER;
    path->pkey = DEFAULT_PKEY;
    cm_id_choose_gid(id, id->source.family, path->sgid);
    if (id->remote_link || (id->vport.network && id->destination.family))
        memcpy(path->dgid, &id->destination.ip, sizeof(path->dgid));
    else if (id->stage >= CM_STAGE_ADDRESS_RESOLVED)
        memcpy(path->dgid, end->remote_id ? end->remote.gid : path->sgid, sizeof(path->dgid));
    if (id->stage != CM_STAGE_ROUTE_RESOLVED)
        return;
    route->num_paths = path->numb_path = path->reversible = 1;
    path->hop_limit = ADDRESS_HOP_LIMIT;
    path->traffic_class = end->local.traffic_class;
    path->mtu_selector = path->packet_life_time_selector = SELECT_EXACTLY;
    path->mtu = end->local.mtu;
    path->packet_life_time = end->local.ack_timeout ? end->local.ack_timeout - 1 : 0;
}

/* The passive end's REP decides the RDMA READ and atomic depths for both ends. */
static uint8_t responder_resources(const struct cm_end *end)
{
    return end->is_passive ? end->local.responder_resources : end->remote.initiator_depth;
}

static uint8_t initiator_depth(const struct cm_end *end)
{
    return end->is_passive ? end->local.initiator_depth : end->remote.responder_resources;
}

static void to_init(const struct cm_id *id, struct ib_uverbs_qp_attr *qp)
{
    const struct cm_end *end = &id->end;

    qp->qp_attr_mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT;
    if (end->is_datagram) {
        qp->qp_attr_mask |= IBV_QP_QKEY;
        qp->qkey = end->local.qkey;
        return;
    }
    qp->qp_attr_mask |= IBV_QP_ACCESS_FLAGS;
    if (end->state != CM_IDLE)
        qp->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (responder_resources(end))
        qp->qp_access_flags |=
            IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC | ACCESS_FLUSH_GLOBAL;
}

static void to_ready_to_receive(const struct cm_id *id, struct ib_uverbs_qp_attr *qp)
{
    const struct cm_end *end = &id->end;

    qp->qp_attr_mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    qp->ah_attr = address_path(id->device, &end->local, end->remote.gid);
    qp->path_mtu = end->local.mtu;
    qp->dest_qp_num = end->remote.qpn;
    qp->rq_psn = end->local.psn;
    if (id->qp_type != IBV_QPT_RC)
        return;
    qp->qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    qp->max_dest_rd_atomic = responder_resources(end);
    qp->min_rnr_timer = 0; /* This code means 655 ms. The kernel's default is the same. */
}

static void to_ready_to_send(const struct cm_id *id, struct ib_uverbs_qp_attr *qp)
{
    const struct cm_end *end = &id->end;

    qp->qp_attr_mask |= IBV_QP_SQ_PSN;
    qp->sq_psn = end->remote.psn;
    if (id->qp_type != IBV_QPT_RC)
        return;
    qp->qp_attr_mask |=
        IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    qp->timeout = end->local.ack_timeout;
    qp->retry_cnt = end->is_passive ? end->remote.retry_count : end->local.retry_count;
    qp->rnr_retry = end->remote.rnr_retry_count;
    qp->max_rd_atomic = initiator_depth(end);
}

int cm_query_qp(const struct cm_id *id, uint32_t state, struct ib_uverbs_qp_attr *qp)
{
    bool knows_peer = id->end.state >= CM_REQ_RECEIVED && id->end.state <= CM_ESTABLISHED;

    if (!has_device(id) || state > IBV_QPS_ERR)
        return -EINVAL;
    qp->qp_attr_mask = IBV_QP_STATE;
    qp->qp_state = state;
    qp->port_num = ADDRESS_PORT_NUMBER;
    if (state == IBV_QPS_INIT || id->end.is_datagram)
        to_init(id, qp);
    else if (state == IBV_QPS_RTR && knows_peer)
        to_ready_to_receive(id, qp);
    else if (state == IBV_QPS_RTS && knows_peer)
        to_ready_to_send(id, qp);
    else
        return -EINVAL;
    return 0;
}
