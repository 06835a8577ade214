#include "host/nic/control/qp_acl.h"

#include "host/nic/transport/slow_path.h"
#include "host/nic/wire/wire.h"

/* One engine_call() checks only this many QPs, because each QP may run thousands of rules. */
#define QPS_PER_CALL 8
#define BUCKETS_PER_CALL 4096

/*
 * Whether the QP's path leads to the peer's host. A connection follows a change of gateway, but not
 * a peer that moves.
 */
static bool leads_to(const struct qp *qp, const struct net_location *peer)
{
    return net_is_local(peer) ? qp->peer_is_local
                              : qp->wire && gid_equals(&qp->wire->host, wire_far_end(peer));
}

bool qp_acl_update(struct qp *qp)
{
    const struct vport *vport = &qp->context->vport;
    const struct net_table *table = qp->context->nic->overlay.table;
    struct qp_acl *acl = &qp->acl;

    if (!vport->network || qp->type == IBV_QPT_UD)
        return true;

    enum net_transport transport = net_transport_of(qp->type);
    struct net_path path, back;

    acl->denied_out = acl->denied_in = net_operations_of(transport);
    acl->path = (struct roce_path){0};
    if (!vport_find_path(vport, table, qp_peer_address(qp), &path) ||
        !leads_to(qp, path.destination))
        return false;

    const struct net_location *peer = path.destination;
    const struct acl_service *service = &acl->service;
    uint16_t port = gid_equals(&service->peer, &peer->address) ? service->port : 0;

    net_path_from_endpoint(table, path.vni, &peer->address, &vport->address, &back);

    uint32_t out =
        net_path_allowed(&path, &(struct net_query){vport->address, peer->address, transport, port,
                                                    .from_listens = service->is_passive});
    uint32_t in =
        net_path_allowed(&back, &(struct net_query){peer->address, vport->address, transport, port,
                                                    .from_listens = !service->is_passive});

    acl->path = (struct roce_path){path.vni, path.hop_count};
    acl->denied_out &= ~out;
    acl->denied_in &= ~in;
    if (qp->wire)
        wire_set_tunnel(qp, peer);
    return out | in;
}

/*
 * Do not fail a QP that was already denied everything: rdma_cm may not yet have reported the QP's
 * port, which a rule may allow. If routes now lead into another network, the peer's address has
 * become another endpoint's.
 */
static void reapply_acl(struct qp *qp)
{
    const struct qp_acl *acl = &qp->acl;
    bool was_usable =
        (acl->denied_out & acl->denied_in) != net_operations_of(net_transport_of(qp->type));
    uint32_t peer_network = acl->path.network;

    if (!vport_is_held(&qp->context->vport, qp->context->nic->overlay.table) ||
        ((!qp_acl_update(qp) || acl->path.network != peer_network) && was_usable)) {
        qp_raise_event(qp, IBV_EVENT_QP_FATAL);
        qp_fail(qp);
    } else if (qp->context->vport.network) {
        slow_path_update(qp);
    }
}

struct sweep {
    struct nic *nic;
    uint32_t bucket;
};

static void sweep_some(void *argument)
{
    struct sweep *sweep = argument;
    uint32_t end = min_u64(sweep->bucket + BUCKETS_PER_CALL, QP_BUCKETS);

    for (uint32_t checked = 0; sweep->bucket < end && checked < QPS_PER_CALL; sweep->bucket++) {
        for (struct qp *qp = sweep->nic->qps[sweep->bucket]; qp; qp = qp->next_in_bucket) {
            checked += qp->context->vport.network != 0;
            if (qp_is_ready(qp))
                reapply_acl(qp);
        }
    }
}

void qp_acl_reapply_all(struct nic *nic)
{
    for (struct sweep sweep = {nic, 0}; sweep.bucket < QP_BUCKETS;)
        engine_call(nic->engine, sweep_some, &sweep);
}

struct service_call {
    struct nic *nic;
    const struct vport *vport;
    uint32_t qp_number;
    const struct acl_service *service;
};

static void set_service(void *argument)
{
    const struct service_call *call = argument;
    struct qp *qp = directory_find_qp(call->nic, call->qp_number);

    if (!qp || !vport_equals(&qp->context->vport, call->vport))
        return;
    qp->acl.service = *call->service;
    if (qp_is_ready(qp))
        reapply_acl(qp);
}

void qp_acl_set_service(struct nic *nic, const struct vport *vport, uint32_t qp_number,
                        const struct acl_service *service)
{
    engine_call(nic->engine, set_service, &(struct service_call){nic, vport, qp_number, service});
}
