#include "host/nic/overlay.h"

#include <errno.h>
#include <sys/epoll.h>

#include "host/nic/slow_path.h"
#include "host/nic/tunnel_auth.h"
#include "host/nic/wire.h"
#include "params/network.h"

/* So many are reviewed at a time, since each may take thousands of rules. */
#define QPS_PER_CALL 8
#define BUCKETS_PER_CALL 4096
#define SCATTER UINT64_C(0x9e3779b97f4a7c15)

static uint64_t fold(const union ibv_gid *address)
{
    return (address->global.subnet_prefix * SCATTER ^ address->global.interface_id) * SCATTER;
}

const struct flow_entry *overlay_lookup_flow(struct overlay *overlay, uint32_t network,
                                             const union ibv_gid *from, const union ibv_gid *to)
{
    uint64_t hash = (fold(from) >> 20 ^ fold(to) >> 32 ^ network) * SCATTER;
    struct flow_entry *flow = &overlay->flows[(hash >> 40) % OVERLAY_FLOWS];

    if (likely(flow->generation == overlay->generation && flow->network == network &&
               gid_equals(&flow->from, from) && gid_equals(&flow->to, to)))
        return flow;

    const struct carried_network *carried = net_find_network(overlay->table, network);
    *flow = (struct flow_entry){overlay->generation,
                                network,
                                *from,
                                *to,
                                net_locate(carried, from),
                                .destination = net_locate(carried, to)};
    flow->passes =
        flow->source && flow->destination &&
        flows_allowed(&carried->flows, &(struct net_query){*from, *to, .transport = NET_UD});
    container_of(overlay, struct engine, overlay)->turn.work +=
        carried ? carried->flows.rule_count * sizeof(struct net_rule) : 0;
    return flow;
}

const union ibv_gid *qp_peer_address(const struct qp *qp)
{
    return qp->attributes.ah_attr.is_global ? &qp->attributes.ah_attr.grh.dgid
                                            : &qp->context->vport.address;
}

/* A connection does not follow its peer to another host. */
static bool leads_to(const struct qp *qp, const struct net_location *peer)
{
    return net_is_local(peer) ? qp->peer_is_local
                              : qp->wire && gid_equals(&qp->wire->host, &peer->host);
}

bool qp_acl_update(struct qp *qp)
{
    const struct vport *vport = &qp->context->vport;
    const struct net_table *table = qp->context->engine->overlay.table;
    struct qp_acl *acl = &qp->acl;

    if (!vport->network || qp->type == IBV_QPT_UD)
        return true;

    const struct carried_network *network = net_find_network(table, vport->network);
    const struct net_location *peer = net_locate(network, qp_peer_address(qp));
    enum net_transport transport = net_transport_of(qp->type);

    acl->denied_out = acl->denied_in = net_operations_of(transport);
    if (!peer || !leads_to(qp, peer))
        return false;

    const struct acl_service *service = &acl->service;
    uint16_t port = gid_equals(&service->peer, &peer->address) ? service->port : 0;
    uint32_t out =
        flows_allowed(&network->flows, &(struct net_query){vport->address, peer->address, transport,
                                                           port, service->is_passive});
    uint32_t in =
        flows_allowed(&network->flows, &(struct net_query){peer->address, vport->address, transport,
                                                           port, !service->is_passive});

    acl->denied_out &= ~out;
    acl->denied_in &= ~in;
    if (qp->wire)
        wire_set_tunnel(qp, peer);
    return out | in;
}

/*
 * Do not fail a QP that was already denied everything: rdma_cm may not yet have reported the QP's
 * port, which a rule may allow.
 */
static void enforce(struct qp *qp)
{
    const struct qp_acl *acl = &qp->acl;
    bool was_usable =
        (acl->denied_out & acl->denied_in) != net_operations_of(net_transport_of(qp->type));

    if (!vport_is_held(&qp->context->vport, qp->context->engine->overlay.table) ||
        (!qp_acl_update(qp) && was_usable)) {
        qp_raise(qp, IBV_EVENT_QP_FATAL);
        qp_fail(qp);
    } else if (qp->context->vport.network) {
        slow_path_update(qp);
    }
}

struct sweep {
    struct engine *engine;
    uint32_t bucket;
};

static void sweep_some(void *argument)
{
    struct sweep *sweep = argument;
    uint32_t end = min_u64(sweep->bucket + BUCKETS_PER_CALL, QP_BUCKETS);

    for (uint32_t reviewed = 0; sweep->bucket < end && reviewed < QPS_PER_CALL; sweep->bucket++) {
        for (struct qp *qp = sweep->engine->qps[sweep->bucket]; qp; qp = qp->next_in_bucket) {
            reviewed += qp->context->vport.network != 0;
            if (qp_is_ready(qp))
                enforce(qp);
        }
    }
}

static bool is_open_at(const struct link *link, uint16_t port)
{
    return link->tunnel_socket.fd >= 0 && link->tunnel_socket.address.port == port;
}

static int open_socket(const struct engine *engine, struct overlay_update *update,
                       struct reason *reason)
{
    struct udp_address address = update->link->socket.address;

    address.port = update->table->vxlan_port;

    int error = udp_open(&update->socket, &address);
    if (error) {
        update->socket.fd = -1;
        update->link = NULL;
        return reason_set(reason, error,
                          "cannot use UDP port %u of %s for VXLAN: %s; see \"vxlan_port\"",
                          address.port, ip_format(&address.ip).text, strerror(-error));
    }
    if (epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, update->socket.fd,
                  &(struct epoll_event){.events = EPOLLIN}))
        return reason_set(reason, -errno, "cannot wait for packets: %s", strerror(errno));
    return 0;
}

int overlay_prepare(struct engine *engine, const struct net_table *table, const char *secret_path,
                    struct overlay_update *update, struct reason *reason)
{
    *update = (struct overlay_update){.table = table, .socket.fd = -1};
    for (uint32_t i = 0; table && table->network_count && i < engine->link_count; i++) {
        if (!update->link && gid_equals(&engine->links[i]->socket.address.ip, &table->host))
            update->link = engine->links[i];
    }
    if (!table || !update->link)
        return 0;

    int error =
        is_open_at(update->link, table->vxlan_port) ? 0 : open_socket(engine, update, reason);
    if (error || !table->daemon_count)
        return error;
    return keyring_make(&update->keyring, table, engine->overlay.keyring, secret_path, reason);
}

void overlay_abandon(struct overlay_update *update)
{
    keyring_free(update->keyring);
    if (update->socket.fd >= 0)
        udp_close(&update->socket);
}

struct exchange {
    struct overlay *overlay;
    struct overlay_update *update; /* It comes back with the former socket and keyring. */
};

static void exchange_tables(void *argument)
{
    const struct exchange *exchange = argument;
    struct overlay_update *update = exchange->update;
    struct overlay *overlay = exchange->overlay;
    struct udp_socket fresh = update->socket;
    struct keyring *former = overlay->keyring;

    if (overlay->link && (overlay->link != update->link || fresh.fd >= 0)) {
        update->socket = overlay->link->tunnel_socket;
        overlay->link->tunnel_socket = (struct udp_socket){.fd = -1};
    } else {
        update->socket.fd = -1;
    }
    overlay->link = update->link;
    if (fresh.fd >= 0)
        overlay->link->tunnel_socket = fresh;
    overlay->table = update->table;
    overlay->generation++;
    overlay->keyring = update->keyring;
    update->keyring = former;
    tunnel_auth_restart(container_of(overlay, struct engine, overlay));
}

void overlay_install(struct engine *engine, struct overlay_update *update)
{
    pthread_rwlock_wrlock(&engine->overlay.lock);
    pthread_mutex_lock(&engine->overlay.keyring_lock);
    engine_call(engine, exchange_tables, &(struct exchange){&engine->overlay, update});
    pthread_mutex_unlock(&engine->overlay.keyring_lock);
    pthread_rwlock_unlock(&engine->overlay.lock);
    overlay_abandon(update);
    for (struct sweep sweep = {engine, 0}; sweep.bucket < QP_BUCKETS;)
        engine_call(engine, sweep_some, &sweep);
}

struct service_note {
    struct engine *engine;
    const struct vport *vport;
    uint32_t qp_number;
    const struct acl_service *service;
};

static void note_service(void *argument)
{
    const struct service_note *note = argument;
    struct qp *qp = qp_find(note->engine, note->qp_number);

    if (!qp || !vport_equals(&qp->context->vport, note->vport))
        return;
    qp->acl.service = *note->service;
    if (qp_is_ready(qp))
        enforce(qp);
}

void overlay_note_service(struct engine *engine, const struct vport *vport, uint32_t qp_number,
                          const struct acl_service *service)
{
    engine_call(engine, note_service, &(struct service_note){engine, vport, qp_number, service});
}
