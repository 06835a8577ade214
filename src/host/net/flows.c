#include "host/net/flows.h"

#include "params/network.h"

const char *const net_transport_names[] = {"rc", "uc", "ud", NULL};
const char *const net_protocol_names[] = {"ud", "tcp", "udp", "icmp", NULL};
const char *const net_operation_names[] = {"send", "write", "read", "atomic", NULL};

static bool port_matches(const struct net_rule *rule, const struct net_query *query)
{
    if (!rule->first_port)
        return true;
    if (query->is_any_port)
        return rule->allows;
    return query->port >= rule->first_port && query->port <= rule->last_port;
}

/*
 * A rule with a port describes a connection: `from` is the active end and `to` is the listener.
 * Such a rule covers the requests of both ends.
 */
static bool rule_matches(const struct net_rule *rule, const struct net_query *query)
{
    bool is_reversed = rule->first_port && query->from_listens;

    return rule->transports >> query->transport & 1 && port_matches(rule, query) &&
           (!rule->has_from ||
            subnet_contains(&rule->from, is_reversed ? &query->to : &query->from)) &&
           (!rule->has_to || subnet_contains(&rule->to, is_reversed ? &query->from : &query->to));
}

/* Returns the first rule from `index` on that matches the query and any of the operations. */
static uint32_t find_rule(const struct flows *flows, const struct net_query *query, uint32_t index,
                          uint32_t operations)
{
    while (index < flows->rule_count && !(flows->rules[index].operations & operations &&
                                          rule_matches(&flows->rules[index], query)))
        index++;
    return index;
}

uint32_t flows_match(const struct flows *flows, const struct net_query *query,
                     enum net_operation operation)
{
    return find_rule(flows, query, 0, 1U << operation);
}

static bool allows_reply(const struct flows *flows, const struct net_query *reply)
{
    struct net_query request = {reply->to, reply->from, NET_UD, .is_any_port = true};
    uint32_t index = flows_match(flows, &request, NET_SEND);

    return index < flows->rule_count && flows->rules[index].allows &&
           flows->rules[index].has_protocol;
}

uint32_t flows_allowed(const struct flows *flows, const struct net_query *query)
{
    uint32_t undecided = net_operations_of(query->transport), allowed = 0;

    if (query->is_ud_reply && allows_reply(flows, query))
        return undecided;
    for (uint32_t i = 0;
         undecided && (i = find_rule(flows, query, i, undecided)) < flows->rule_count;) {
        allowed |= flows->rules[i].allows ? flows->rules[i].operations & undecided : 0;
        undecided &= ~flows->rules[i].operations;
    }
    return allowed | (flows->allows_by_default ? undecided : 0);
}
