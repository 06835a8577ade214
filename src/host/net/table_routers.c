#include "host/net/table_routers.h"

#include <stdlib.h>

static bool is_carried(const struct net_table *table, const struct intent_router *router)
{
    return router->group && net_find_network(table, router->group->id);
}

/* The gateway is active at first. */
static struct net_location locate_uplink(const struct net_table *table,
                                         const struct intent_router *router)
{
    const union ibv_gid *gateway = &router->gateway->address;

    return (struct net_location){
        .address = router->logical.nat.address.ip,
        .host = *gateway,
        .is_here = gid_equals(gateway, &table->host),
        .host_is_daemon = true,
        .is_routed = true,
        .has_standby = router->standby,
        .gateways = {*gateway, router->standby ? router->standby->address : *gateway},
    };
}

static bool add_router(struct net_table *table, const struct intent *intent,
                       const struct intent_router *source, bool *is_peer)
{
    struct carried_router *router = &table->routers[table->router_count++];
    const struct intent_host *hosts[] = {source->gateway, source->standby};

    if (source->gateway)
        router->uplink = locate_uplink(table, source);
    for (size_t i = 0; i < ARRAY_SIZE(hosts) && hosts[i]; i++)
        is_peer[hosts[i] - intent->hosts] |= !gid_equals(&hosts[i]->address, &table->host);
    return net_router_copy(&router->logical, &source->logical);
}

/* `indices` maps the intent's routers to the table's. */
static bool add_ports(struct net_table *table, const struct intent_network *source,
                      const uint32_t *indices)
{
    const struct carried_network *found = net_find_network(table, source->id);

    if (!found || !source->ports.count)
        return true;

    struct net_ports *ports = &table->networks[found - table->networks].ports;
    *ports = source->ports;
    if (!(ports->ports = calloc(ports->count, sizeof(*ports->ports))))
        return false;
    for (uint32_t i = 0; i < ports->count; i++) {
        const struct net_port *port = &source->ports.ports[i];

        ports->ports[i] = (struct net_port){port->address, indices[port->router]};
    }
    return true;
}

static bool list_closed(struct net_table *table, const struct intent *intent)
{
    for (uint32_t i = 0; i < table->router_count; i++)
        table->serves_uplink |= net_serves_uplink(&table->routers[i], &table->host);
    if (!table->serves_uplink)
        return true;
    table->closed_ports = nat_closed_ports(intent);
    if (!(table->closed_hosts = calloc(intent->host_count, sizeof(*table->closed_hosts))))
        return false;
    for (uint32_t i = 0; i < intent->host_count; i++)
        table->closed_hosts[table->closed_host_count++] = intent->hosts[i].address;
    return true;
}

bool table_routers_add(struct net_table *table, const struct intent *intent, bool *is_peer)
{
    uint32_t *indices = calloc(intent->router_count + 1, sizeof(*indices)), count = 0;

    for (uint32_t i = 0; indices && i < intent->router_count; i++) {
        indices[i] = count;
        count += is_carried(table, &intent->routers[i]);
    }

    bool is_added = indices && (table->routers = calloc(count + 1, sizeof(*table->routers)));
    for (uint32_t i = 0; is_added && i < intent->router_count; i++) {
        if (is_carried(table, &intent->routers[i]))
            is_added = add_router(table, intent, &intent->routers[i], is_peer);
    }
    for (uint32_t i = 0; is_added && count && i < intent->network_count; i++)
        is_added = add_ports(table, &intent->networks[i], indices);
    free(indices);
    return is_added && list_closed(table, intent);
}

void table_routers_free(struct net_table *table)
{
    for (uint32_t i = 0; i < table->network_count; i++)
        free(table->networks[i].ports.ports);
    for (uint32_t i = 0; i < table->router_count; i++)
        net_router_free(&table->routers[i].logical);
    free(table->routers);
    free(table->closed_hosts);
}
