#include "host/net/table.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/digest.h"
#include "host/net/carriers.h"
#include "host/net/table_roles.h"
#include "host/net/table_routers.h"

struct table_builder {
    struct net_table *table;
    const struct intent *intent;
    const struct intent_host *host; /* This host, or NULL if the intent does not list it. */
    bool *is_peer;                  /* In the order of the intent's hosts. */
    bool *carries_group;            /* In the order of the intent's networks. */
};

static int compare_addresses(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(union ibv_gid));
}

static int compare_ids(const void *a, const void *b)
{
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void *duplicate(const void *elements, size_t count, size_t size)
{
    void *copy = calloc(count + 1, size);

    return copy ? memcpy(copy, elements, count * size) : NULL;
}

/* `standby` may be NULL. The gateway is active at first. */
static void add_standby(const struct table_builder *builder, struct net_location *location,
                        const struct intent_host *standby)
{
    if (!standby)
        return;
    location->has_standby = true;
    location->gateways[0] = location->host;
    location->gateways[1] = standby->address;
    builder->is_peer[standby - builder->intent->hosts] = true;
}

static void add_location(const struct table_builder *builder, struct carried_network *network,
                         const struct intent_endpoint *endpoint)
{
    struct net_table *table = builder->table;
    bool is_here = endpoint->host == builder->host;
    struct net_location *location = &network->locations[network->location_count++];

    *location = (struct net_location){endpoint->address,
                                      endpoint->host->address,
                                      is_here,
                                      endpoint->is_physical,
                                      .is_exposed = endpoint->is_exposed,
                                      .host_is_daemon = endpoint->host->is_daemon,
                                      .is_routed = endpoint->account != NULL};
    builder->is_peer[endpoint->host - builder->intent->hosts] |= !net_is_local(location);
    /* Endpoints without an account count as one sender for each network. */
    location->sender_key = endpoint->account ? digest_bytes(0xcbf29ce484222325, endpoint->account,
                                                            strlen(endpoint->account))
                                             : network->id;
    add_standby(builder, location, endpoint->standby);
    network->has_gateway_here |=
        endpoint->is_physical && net_is_reached_through(location, &table->host);
    if (endpoint->standby && endpoint->standby != builder->host)
        network->hosts[network->host_count++] = endpoint->standby->address;
    if (!is_here && !location->host_is_daemon)
        network->plain_hosts[network->plain_host_count++] = location->host;
    if (!is_here) {
        network->hosts[network->host_count++] = location->host;
    } else if (endpoint->account) {
        struct local_endpoint *local = &table->endpoints[table->endpoint_count++];

        *local = (struct local_endpoint){.network = network->id, endpoint->address};
        snprintf(local->name, sizeof(local->name), "%s", endpoint->name);
        snprintf(location->account, sizeof(location->account), "%s", endpoint->account);
    }
}

static bool add_network(const struct table_builder *builder, const struct intent_network *source)
{
    struct net_table *table = builder->table;
    struct carried_network *network = &table->networks[table->network_count++];
    const struct flows *flows = &source->flows;

    *network = (struct carried_network){
        .id = source->id,
        .flows = {flows->allows_by_default, flows->rule_count,
                  duplicate(flows->rules, flows->rule_count, sizeof(*flows->rules))},
        .locations = calloc(source->endpoint_count + 1, sizeof(*network->locations)),
        .hosts = calloc(2 * source->endpoint_count + 1, sizeof(*network->hosts)),
        .plain_hosts = calloc(source->endpoint_count + 1, sizeof(*network->plain_hosts)),
        .uses_service_nodes = source->uses_service_nodes,
    };
    if (!network->flows.rules || !network->locations || !network->hosts || !network->plain_hosts)
        return false;
    for (uint32_t i = 0; i < source->endpoint_count; i++)
        add_location(builder, network, &source->endpoints[i]);
    qsort(network->locations, network->location_count, sizeof(*network->locations),
          compare_addresses);
    network->host_count = table_roles_deduplicate(network->hosts, network->host_count);
    network->plain_host_count =
        table_roles_deduplicate(network->plain_hosts, network->plain_host_count);
    for (uint32_t i = 0; source->uses_service_nodes && i < builder->intent->service_node_count;
         i++) {
        const struct intent_host *node = builder->intent->service_nodes[i];

        builder->is_peer[node - builder->intent->hosts] |= node != builder->host;
    }
    return table_roles_list_groups(network, source, builder->host);
}

static const struct intent_host *find_host(const struct intent *intent,
                                           const union ibv_gid *addresses, size_t count)
{
    for (size_t own = 0; own < count; own++) {
        for (uint32_t i = 0; i < intent->host_count; i++) {
            if (gid_equals(&intent->hosts[i].address, &addresses[own]))
                return &intent->hosts[i];
        }
    }
    return NULL;
}

static bool list_peers(const struct table_builder *builder)
{
    struct net_table *table = builder->table;
    const struct intent *intent = builder->intent;
    size_t count = 1;

    for (uint32_t i = 0; i < intent->host_count; i++)
        count += builder->is_peer[i];
    if (!(table->peers = calloc(count, sizeof(*table->peers))))
        return false;
    for (uint32_t i = 0; i < intent->host_count; i++) {
        struct net_peer *peer = &table->peers[table->peer_count];

        if (!builder->is_peer[i])
            continue;
        peer->address = intent->hosts[i].address;
        peer->is_daemon = intent->hosts[i].is_daemon;
        peer->uses_kernel = table->uses_kernel && intent->hosts[i].uses_kernel && peer->is_daemon &&
                            &intent->hosts[i] != builder->host;
        snprintf(peer->name, sizeof(peer->name), "%s", intent->hosts[i].name);
        table->peer_count++;
        table->daemon_count += peer->is_daemon;
    }
    qsort(table->peers, table->peer_count, sizeof(*table->peers), compare_addresses);
    return true;
}

static void mark_carried(const struct intent_network *group, const struct intent_host *host,
                         void *argument)
{
    const struct table_builder *builder = argument;

    builder->carries_group[group - builder->intent->networks] |= host == builder->host;
}

static bool is_carried(const struct table_builder *builder, const struct intent_network *network)
{
    return builder->carries_group[network->group - builder->intent->networks];
}

static bool fill_table(struct table_builder *builder)
{
    struct net_table *table = builder->table;
    const struct intent *intent = builder->intent;
    size_t carried_count = 1, local_count = 1;

    table->vxlan_port = intent->vxlan_port;
    table->kernel_port = intent->kernel_port;
    table->has_host = builder->host;
    if (builder->host) {
        table->host = builder->host->address;
        table->uses_kernel = builder->host->uses_kernel;
        snprintf(table->host_name, sizeof(table->host_name), "%s", builder->host->name);
    }
    carriers_visit(intent, mark_carried, builder);
    for (uint32_t i = 0; i < intent->network_count; i++)
        carried_count += is_carried(builder, &intent->networks[i]);
    for (uint32_t i = 0; i < intent->endpoint_count; i++)
        local_count += intent->endpoints[i].host == builder->host;
    table->networks = calloc(carried_count, sizeof(*table->networks));
    table->endpoints = calloc(local_count, sizeof(*table->endpoints));
    table->accounts = duplicate(intent->accounts, intent->account_count, sizeof(*table->accounts));
    if (!table->networks || !table->endpoints || !table->accounts)
        return false;
    for (uint32_t i = 0; i < intent->network_count; i++) {
        if (is_carried(builder, &intent->networks[i]) &&
            !add_network(builder, &intent->networks[i]))
            return false;
    }
    table->account_count = intent->account_count;
    qsort(table->networks, table->network_count, sizeof(*table->networks), compare_ids);
    qsort(table->endpoints, table->endpoint_count, sizeof(*table->endpoints), compare_names);
    qsort(table->accounts, table->account_count, sizeof(*table->accounts), compare_names);
    return table_routers_add(table, intent, builder->is_peer) && list_peers(builder) &&
           table_roles_list_hosts(table, intent);
}

struct net_table *net_table_build(const struct intent *intent, const union ibv_gid *addresses,
                                  size_t count)
{
    const struct intent_host *host = find_host(intent, addresses, count);
    struct net_table *table = calloc(1, sizeof(*table));
    struct table_builder builder = {
        table, intent, host, .is_peer = calloc(intent->host_count + 1, sizeof(bool)),
        .carries_group = calloc(intent->network_count + 1, sizeof(bool))};
    bool is_filled = table && builder.is_peer && builder.carries_group && fill_table(&builder);

    free(builder.is_peer);
    free(builder.carries_group);
    if (!is_filled) {
        net_table_free(table);
        return NULL;
    }
    return table;
}

void net_table_free(struct net_table *table)
{
    if (!table)
        return;
    table_routers_free(table);
    for (uint32_t i = 0; i < table->network_count; i++) {
        free(table->networks[i].flows.rules);
        free(table->networks[i].locations);
        free(table->networks[i].hosts);
        free(table->networks[i].plain_hosts);
        free(table->networks[i].groups);
    }
    free(table->networks);
    free(table->endpoints);
    free(table->accounts);
    free(table->peers);
    free(table->redundant);
    free(table->watched);
    free(table);
}

#define SEARCH(key, array, count, compare) bsearch(key, array, count, sizeof(*(array)), compare)

const struct carried_network *net_find_network(const struct net_table *table, uint32_t id)
{
    return table ? SEARCH(&id, table->networks, table->network_count, compare_ids) : NULL;
}

const struct net_location *net_locate(const struct carried_network *network, const void *address)
{
    return network ? SEARCH(address, network->locations, network->location_count, compare_addresses)
                   : NULL;
}

const struct local_endpoint *net_find_endpoint(const struct net_table *table, const char *name)
{
    return table ? SEARCH(name, table->endpoints, table->endpoint_count, compare_names) : NULL;
}

const struct gateway_group *net_find_gateway_group(const struct carried_network *network,
                                                   const union ibv_gid *address)
{
    return network ? SEARCH(address, network->groups, network->group_count, compare_addresses)
                   : NULL;
}

const struct carried_router *net_find_uplink(const struct net_table *table, const char *name)
{
    for (uint32_t i = 0; table && i < table->router_count; i++) {
        const struct carried_router *router = &table->routers[i];

        if (net_serves_uplink(router, &table->host) && strcmp(router->logical.name, name) == 0)
            return router;
    }
    return NULL;
}

const struct net_peer *net_find_peer(const struct net_table *table, const union ibv_gid *host)
{
    return table ? SEARCH(host, table->peers, table->peer_count, compare_addresses) : NULL;
}

const struct net_account *net_find_account(const struct net_table *table, const char *name)
{
    return table ? SEARCH(name, table->accounts, table->account_count, compare_names) : NULL;
}

bool net_is_carried_by(const struct carried_network *network, const union ibv_gid *host)
{
    return network && SEARCH(host, network->hosts, network->host_count, compare_addresses);
}

bool net_is_service_node(const struct net_table *table, const union ibv_gid *host)
{
    for (uint32_t i = 0; i < table->service_node_count; i++) {
        if (gid_equals(&table->service_nodes[i], host))
            return true;
    }
    return false;
}

bool net_is_watched(const struct net_table *table, const union ibv_gid *host)
{
    return SEARCH(host, table->watched, table->watched_count, compare_addresses);
}
