#include "host/net/kernel_plan.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/net/route.h"
#include "params/network.h"

#define PORT_COUNT (UINT16_MAX + 1)

/* A path's rules that can match IP traffic from its source to its destination. */
struct pair_rules {
    struct net_query query;
    uint32_t stage_count, rule_count, bound_count;
    struct flows stages[NET_MAX_STAGES];
    struct net_rule rules[KERNEL_PLAN_MAX_RULES];
    /* Sorted ports. The verdict is the same for all ports from one bound up to the next. */
    uint32_t bounds[2 * KERNEL_PLAN_MAX_RULES + 2];
};

struct endpoint_plan {
    const struct net_table *table;
    const struct local_endpoint *local;
    const json_t *switches;
    json_t *networks, *peers, *policies;
    json_t *policy_indices; /* By the policy's text. */
};

json_t *kernel_plan_create(const struct net_table *table)
{
    if (!table || !table->uses_kernel)
        return json_object();

    json_t *hosts = json_pack("[s]", ip_format(&table->host).text);
    for (uint32_t i = 0; i < table->peer_count; i++) {
        if (table->peers[i].uses_kernel)
            json_array_append_new(hosts, json_string(ip_format(&table->peers[i].address).text));
    }
    return json_pack("{s:{s:s, s:i, s:o}, s:{}, s:{}}", "underlay", "host",
                     ip_format(&table->host).text, "port", table->kernel_port, "hosts", hosts,
                     "networks", "endpoints");
}

static bool concerns(const struct net_rule *rule, const struct net_query *query)
{
    return rule->transports & ~NET_RDMA_TRANSPORTS &&
           (!rule->has_from || subnet_contains(&rule->from, &query->from)) &&
           (!rule->has_to || subnet_contains(&rule->to, &query->to));
}

static int compare_ports(const void *a, const void *b)
{
    return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

/* Returns false if there are too many rules. */
static bool select_rules(struct pair_rules *pair, const struct net_path *path)
{
    const struct flows *stages[NET_MAX_STAGES];

    pair->query = (struct net_query){path->source->address, .to = path->destination->address};
    pair->stage_count = net_path_stages(path, stages);
    pair->rule_count = pair->bound_count = 0;
    pair->bounds[pair->bound_count++] = 0;
    pair->bounds[pair->bound_count++] = PORT_COUNT;
    for (uint32_t i = 0; i < pair->stage_count; i++) {
        pair->stages[i] =
            (struct flows){stages[i]->allows_by_default, 0, pair->rules + pair->rule_count};
        for (uint32_t j = 0; j < stages[i]->rule_count; j++) {
            const struct net_rule *rule = &stages[i]->rules[j];

            if (!concerns(rule, &pair->query))
                continue;
            if (pair->rule_count == KERNEL_PLAN_MAX_RULES)
                return false;
            pair->rules[pair->rule_count++] = *rule;
            pair->stages[i].rule_count++;
            pair->bounds[pair->bound_count++] = rule->first_port;
            pair->bounds[pair->bound_count++] = rule->last_port + 1;
        }
    }
    qsort(pair->bounds, pair->bound_count, sizeof(*pair->bounds), compare_ports);
    return true;
}

static bool allows(const struct pair_rules *pair, enum net_transport transport, uint16_t port)
{
    struct net_query query = {pair->query.from, pair->query.to, transport, .port = port};

    for (uint32_t i = 0; i < pair->stage_count; i++) {
        if (!flows_allowed(&pair->stages[i], &query))
            return false;
    }
    return true;
}

/* Returns the ranges of allowed ports. Clears `allows_all` if a port is denied. */
static json_t *list_ports(const struct pair_rules *pair, enum net_transport transport,
                          bool *allows_all)
{
    json_t *ranges = json_array();
    uint32_t first = 0;

    for (uint32_t i = 0; i < pair->bound_count; i++) {
        uint32_t bound = pair->bounds[i];

        if (bound < first || (bound < PORT_COUNT && allows(pair, transport, bound)))
            continue;
        if (first < bound)
            json_array_append_new(ranges, json_pack("[ii]", first, bound - 1));
        *allows_all &= bound == PORT_COUNT;
        while (i + 1 < pair->bound_count && pair->bounds[i + 1] == bound)
            i++;
        first = i + 1 < pair->bound_count ? pair->bounds[i + 1] : PORT_COUNT;
    }
    return ranges;
}

static json_t *describe_requests(const struct pair_rules *pair)
{
    bool icmp = allows(pair, NET_ICMP, 0), other = allows(pair, NET_OTHER_IP, 0);
    bool all = icmp && other;
    json_t *tcp = list_ports(pair, NET_TCP, &all), *udp = list_ports(pair, NET_UDP, &all);

    return json_pack("{s:o, s:o, s:b, s:b, s:b}", "tcp", tcp, "udp", udp, "icmp", icmp, "other",
                     other, "all", all);
}

/* Returns a reference to the policy's index, or NULL. Most peers share a few policies. */
static json_t *intern_policy(struct endpoint_plan *plan, json_t *policy)
{
    char *text = json_dumps(policy, JSON_COMPACT);

    if (text && !json_object_get(plan->policy_indices, text) &&
        json_array_append(plan->policies, policy) == 0)
        json_object_set_new(plan->policy_indices, text,
                            json_integer((json_int_t)json_array_size(plan->policies) - 1));

    json_t *index = json_incref(json_object_get(plan->policy_indices, text));
    free(text);
    json_decref(policy);
    return index;
}

/* Returns the switches of a network, after adding the network to the plan if necessary. */
static json_t *network_of(const struct endpoint_plan *plan, uint32_t vni)
{
    char key[16];

    snprintf(key, sizeof(key), "%u", vni);
    if (!json_object_get(plan->networks, key))
        json_object_set_new(plan->networks, key, json_object());
    return json_object_get(plan->networks, key);
}

/* Each condition holds for both ends of a pair or for neither, so both use the same datapath. */
static int consider_peer(struct endpoint_plan *plan, const struct carried_network *network,
                         const struct net_location *peer)
{
    const struct local_endpoint *local = plan->local;
    struct ip_text host = ip_format(&peer->host);
    const char *mac = json_string_value(json_object_get(plan->switches, host.text));
    struct net_path there, back;
    struct pair_rules out, in;

    if (!mac || !peer->is_routed || gid_equals(&peer->address, &local->address) ||
        !net_path_from_endpoint(plan->table, local->network, &local->address, &peer->address,
                                &there) ||
        there.destination != peer ||
        !net_path_from_endpoint(plan->table, network->id, &peer->address, &local->address, &back) ||
        back.destination != there.source || !select_rules(&out, &there) ||
        !select_rules(&in, &back))
        return 0;

    json_t *policy = intern_policy(plan, json_pack("{s:o, s:o}", "out", describe_requests(&out),
                                                   "in", describe_requests(&in)));
    json_t *entry = json_pack("{s:i, s:s, s:i, s:o}", "vni", there.vni, "mac", mac, "hops",
                              there.hop_count, "policy", policy);
    if (json_object_set_new(plan->peers, ip_format(&peer->address).text, entry) ||
        json_object_set_new(network_of(plan, there.vni), mac, json_string(host.text)))
        return -ENOMEM;
    return 0;
}

static int add_peers(struct endpoint_plan *plan)
{
    const struct net_table *table = plan->table;
    const struct carried_network *own = net_find_network(table, plan->local->network);
    int error = network_of(plan, own->id) ? 0 : -ENOMEM;

    for (uint32_t i = 0; i < table->network_count; i++) {
        const struct carried_network *network = &table->networks[i];

        if (network != own && !(own->ports.count && network->ports.count))
            continue;
        for (uint32_t j = 0; !error && j < network->location_count; j++)
            error = consider_peer(plan, network, &network->locations[j]);
    }
    return error;
}

int kernel_plan_fill_endpoint(json_t *plan, json_t *endpoint, const struct net_table *table,
                              const struct local_endpoint *local, const json_t *switches)
{
    struct endpoint_plan filled = {
        table,         local,        switches,     json_object_get(plan, "networks"),
        json_object(), json_array(), json_object()};
    int error = add_peers(&filled);

    json_decref(filled.policy_indices);
    if (json_object_update_new(endpoint,
                               json_pack("{s:s, s:i, s:o, s:o}", "address",
                                         ip_format(&local->address).text, "vni", local->network,
                                         "peers", filled.peers, "policies", filled.policies)))
        return -ENOMEM;
    return error;
}
