#include "host/cm/endpoint.h"

#include "host/cm/remote.h"
#include "host/nic/control/qp_acl.h"
#include "host/nic/link/tunnel.h"

static struct overlay *overlay_of(const struct cm_id *id)
{
    return &id->channel->manager->nic->overlay;
}

bool cm_endpoint_is_authorized(const struct cm_id *id)
{
    struct reason ignored;

    return vport_check(&id->vport, overlay_of(id), &ignored) == 0;
}

bool cm_endpoint_map_address(const struct vport *vport, struct cm_addr *address)
{
    struct cm_addr own = cm_addr_of_gid(vport->address.raw, address->port, 0);
    struct cm_addr loopback = cm_addr_loopback(own.family, 0);

    if (IN6_ARE_ADDR_EQUAL(&address->ip, &loopback.ip))
        *address = own;
    return cm_addr_is_any(address) || IN6_ARE_ADDR_EQUAL(&address->ip, &own.ip);
}

bool cm_endpoint_route(struct cm_id *id, const struct cm_addr *destination)
{
    struct cm_addr own = cm_addr_of_gid(id->vport.address.raw, id->source.port, 0);
    struct cm_addr to = *destination;
    struct net_location peer = {.is_here = true};
    struct address_vector av;

    if (cm_endpoint_map_address(&id->vport, &to))
        to.ip = own.ip;
    if (to.family != own.family ||
        (!cm_addr_is_multicast(&to) && !vport_locate(&id->vport, overlay_of(id), &to.ip, &peer)))
        return false;

    const struct link *link = tunnel_route(&id->vport, overlay_of(id), &to.ip, 0, &av);
    if (!net_is_local(&peer) && !link)
        return false;
    cm_id_set_source(id, &own);
    id->destination = to;
    if (!net_is_local(&peer))
        cm_remote_attach(id, link);
    return true;
}

uint32_t cm_endpoint_destination_network(const struct cm_id *id)
{
    struct net_location peer;

    return id->vport.network ? vport_locate(&id->vport, overlay_of(id), &id->destination.ip, &peer)
                             : 0;
}

bool cm_endpoint_allows(const struct cm_id *id, const void *peer, uint16_t port, bool is_passive)
{
    if (!id->vport.network)
        return cm_endpoint_is_authorized(id);

    struct net_query out = {.from = id->vport.address,
                            .transport = net_transport_of(id->qp_type),
                            .port = port,
                            .from_listens = is_passive};
    memcpy(&out.to, peer, sizeof(out.to));

    struct net_query in = {out.to, out.from, out.transport, out.port, .from_listens = !is_passive};
    return vport_allowed(&id->vport, overlay_of(id), &out) ||
           vport_allowed(&id->vport, overlay_of(id), &in);
}

void cm_endpoint_register_qp(struct cm_channel *channel, uint32_t handle, uint32_t qp_number)
{
    struct acl_service service = {0};

    pthread_mutex_lock(&channel->manager->lock);

    const struct cm_id *id = cm_id_find(channel, handle);
    if (id && (!id->end.is_datagram || id->end.is_passive) &&
        id->stage == CM_STAGE_ROUTE_RESOLVED) {
        memcpy(&service.peer, &id->destination.ip, sizeof(service.peer));
        service.is_passive = id->end.is_passive;
        service.port = service.is_passive ? id->source.port : id->destination.port;
    }
    pthread_mutex_unlock(&channel->manager->lock);
    if (service.port)
        qp_acl_set_service(channel->manager->nic, channel->vport, qp_number, &service);
}
