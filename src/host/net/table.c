#include "host/net/table.h"

#include <stdio.h>
#include <stdlib.h>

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

static void add_location(struct net_table *table, struct carried_network *network,
                         const struct intent_endpoint *endpoint, bool is_here)
{
    struct net_location *location = &network->locations[network->location_count++];

    *location = (struct net_location){endpoint->address, endpoint->host->address, is_here,
                                      endpoint->is_physical, .is_exposed = endpoint->is_exposed};
    network->has_gateway_here |= is_here && endpoint->is_physical;
    if (!is_here) {
        network->hosts[network->host_count++] = location->host;
    } else if (endpoint->account) {
        struct local_endpoint *local = &table->endpoints[table->endpoint_count++];

        *local = (struct local_endpoint){.network = network->id, endpoint->address};
        snprintf(local->name, sizeof(local->name), "%s", endpoint->name);
        snprintf(location->account, sizeof(location->account), "%s", endpoint->account);
    }
}

static void keep_each_host_once(struct carried_network *network)
{
    uint32_t kept = 0;

    qsort(network->hosts, network->host_count, sizeof(*network->hosts), compare_addresses);
    for (uint32_t i = 0; i < network->host_count; i++) {
        if (!kept || !gid_equals(&network->hosts[i], &network->hosts[kept - 1]))
            network->hosts[kept++] = network->hosts[i];
    }
    network->host_count = kept;
}

static bool carry(struct net_table *table, const struct intent_network *source,
                  const struct intent_host *host)
{
    struct carried_network *network = &table->networks[table->network_count++];
    const struct flows *flows = &source->flows;

    *network = (struct carried_network){
        .id = source->id,
        .flows = {flows->allows_by_default, flows->rule_count,
                  duplicate(flows->rules, flows->rule_count, sizeof(*flows->rules))},
        .locations = calloc(source->endpoint_count + 1, sizeof(*network->locations)),
        .hosts = calloc(source->endpoint_count + 1, sizeof(*network->hosts)),
    };
    if (!network->flows.rules || !network->locations || !network->hosts)
        return false;
    for (uint32_t i = 0; i < source->endpoint_count; i++)
        add_location(table, network, &source->endpoints[i], source->endpoints[i].host == host);
    qsort(network->locations, network->location_count, sizeof(*network->locations),
          compare_addresses);
    keep_each_host_once(network);
    return true;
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

static bool fill(struct net_table *table, const struct intent *intent,
                 const struct intent_host *host)
{
    const struct intent_network *latest = NULL;
    size_t here = 1;

    for (uint32_t i = 0; i < intent->endpoint_count; i++)
        here += intent->endpoints[i].host == host;
    table->networks = calloc(here, sizeof(*table->networks));
    table->endpoints = calloc(here, sizeof(*table->endpoints));
    table->accounts = duplicate(intent->accounts, intent->account_count, sizeof(*table->accounts));
    if (!table->networks || !table->endpoints || !table->accounts)
        return false;
    for (uint32_t i = 0; host && i < intent->endpoint_count; i++) {
        const struct intent_endpoint *endpoint = &intent->endpoints[i];

        if (endpoint->host == host && endpoint->network != latest &&
            !carry(table, latest = endpoint->network, host))
            return false;
    }
    table->account_count = intent->account_count;
    qsort(table->networks, table->network_count, sizeof(*table->networks), compare_ids);
    qsort(table->endpoints, table->endpoint_count, sizeof(*table->endpoints), compare_names);
    qsort(table->accounts, table->account_count, sizeof(*table->accounts), compare_names);
    return true;
}

struct net_table *net_table_build(const struct intent *intent, const union ibv_gid *addresses,
                                  size_t count)
{
    const struct intent_host *host = find_host(intent, addresses, count);
    struct net_table *table = calloc(1, sizeof(*table));

    if (!table || !fill(table, intent, host)) {
        net_table_free(table);
        return NULL;
    }
    table->vxlan_port = intent->vxlan_port;
    table->has_host = host;
    if (host) {
        table->host = host->address;
        snprintf(table->host_name, sizeof(table->host_name), "%s", host->name);
    }
    return table;
}

void net_table_free(struct net_table *table)
{
    if (!table)
        return;
    for (uint32_t i = 0; i < table->network_count; i++) {
        free(table->networks[i].flows.rules);
        free(table->networks[i].locations);
        free(table->networks[i].hosts);
    }
    free(table->networks);
    free(table->endpoints);
    free(table->accounts);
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

const struct net_account *net_find_account(const struct net_table *table, const char *name)
{
    return table ? SEARCH(name, table->accounts, table->account_count, compare_names) : NULL;
}

bool net_is_carried_by(const struct carried_network *network, const union ibv_gid *host)
{
    return network && SEARCH(host, network->hosts, network->host_count, compare_addresses);
}
