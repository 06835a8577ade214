#include "host/net/table_roles.h"

#include <stdlib.h>

#include "params/network.h"

static int compare_addresses(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(union ibv_gid));
}

uint32_t table_roles_deduplicate(union ibv_gid *addresses, uint32_t count)
{
    uint32_t kept = 0;

    qsort(addresses, count, sizeof(*addresses), compare_addresses);
    for (uint32_t i = 0; i < count; i++) {
        if (!kept || !gid_equals(&addresses[i], &addresses[kept - 1]))
            addresses[kept++] = addresses[i];
    }
    return kept;
}

static size_t count_groups(const struct intent_endpoint *peer, const struct intent_host *host)
{
    return peer->host == host || peer->standby == host ? json_array_size(peer->groups) : 0;
}

bool table_roles_list_groups(struct carried_network *network, const struct intent_network *source,
                             const struct intent_host *host)
{
    size_t count = 1;

    for (uint32_t i = 0; i < source->endpoint_count; i++)
        count += count_groups(&source->endpoints[i], host);
    if (!(network->groups = calloc(count, sizeof(*network->groups))))
        return false;
    for (uint32_t i = 0; i < source->endpoint_count; i++) {
        const struct intent_endpoint *peer = &source->endpoints[i];

        for (size_t j = 0; j < count_groups(peer, host); j++) {
            struct gateway_group *group = &network->groups[network->group_count++];

            ip_parse(json_string_value(json_array_get(peer->groups, j)), &group->address);
            group->member = net_locate(network, &peer->address);
        }
    }
    qsort(network->groups, network->group_count, sizeof(*network->groups), compare_addresses);
    return true;
}

/* Only counts the location while the table has no array for it. */
static void note_location(struct net_table *table, uint32_t network, struct net_location *location)
{
    if (location->has_standby && table->redundant)
        table->redundant[table->redundant_count] = (struct redundant_location){network, location};
    table->redundant_count += location->has_standby;
}

static void note_locations(struct net_table *table)
{
    table->redundant_count = 0;
    for (uint32_t i = 0; i < table->network_count; i++) {
        const struct carried_network *network = &table->networks[i];

        for (uint32_t j = 0; j < network->location_count; j++)
            note_location(table, network->id, &network->locations[j]);
    }
    for (uint32_t i = 0; i < table->router_count; i++)
        note_location(table, 0, &table->routers[i].uplink);
}

static void watch(struct net_table *table, const union ibv_gid *host)
{
    if (!gid_equals(host, &table->host))
        table->watched[table->watched_count++] = *host;
}

bool table_roles_list_hosts(struct net_table *table, const struct intent *intent)
{
    bool uses_service_nodes = false;

    for (uint32_t i = 0; i < table->network_count; i++)
        uses_service_nodes |= table->networks[i].uses_service_nodes;
    for (uint32_t i = 0; uses_service_nodes && i < intent->service_node_count; i++)
        table->service_nodes[table->service_node_count++] = intent->service_nodes[i]->address;
    table->is_service_node = net_is_service_node(table, &table->host);

    note_locations(table);
    table->redundant = calloc(table->redundant_count + 1, sizeof(*table->redundant));
    table->watched =
        calloc(2 * table->redundant_count + table->service_node_count + table->peer_count + 1,
               sizeof(*table->watched));
    if (!table->redundant || !table->watched)
        return false;
    note_locations(table);
    for (uint32_t i = 0; i < table->service_node_count; i++)
        watch(table, &table->service_nodes[i]);
    for (uint32_t i = 0; i < table->redundant_count; i++) {
        watch(table, &table->redundant[i].location->gateways[0]);
        watch(table, &table->redundant[i].location->gateways[1]);
    }
    for (uint32_t i = 0; i < table->peer_count; i++) {
        if (table->peers[i].uses_kernel)
            watch(table, &table->peers[i].address);
    }
    table->watched_count = table_roles_deduplicate(table->watched, table->watched_count);
    return true;
}
