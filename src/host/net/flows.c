#include "host/net/flows.h"

#include "params/network.h"

const char *const net_transport_names[] = {"rc", "uc", "ud", NULL};
const char *const net_operation_names[] = {"send", "write", "read", "atomic", NULL};

/*
 * A rule with a port describes a connection: `from` is the active end and `to` is the listener.
 * Such a rule covers the requests of both ends.
 */
static bool rule_matches(const struct net_rule *rule, const struct net_query *query)
{
    bool is_reversed = rule->first_port && query->from_listens;

    return rule->transports >> query->transport & 1 &&
           (!rule->first_port ||
            (query->port >= rule->first_port && query->port <= rule->last_port)) &&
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

uint32_t flows_allowed(const struct flows *flows, const struct net_query *query)
{
    uint32_t undecided = net_operations_of(query->transport), allowed = 0;

    for (uint32_t i = 0;
         undecided && (i = find_rule(flows, query, i, undecided)) < flows->rule_count;) {
        allowed |= flows->rules[i].allows ? flows->rules[i].operations & undecided : 0;
        undecided &= ~flows->rules[i].operations;
    }
    return allowed | (flows->allows_by_default ? undecided : 0);
}
