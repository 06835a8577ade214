#include "host/net/trace_roles.h"

#include "params/network.h"

static const json_t *find_entry(const json_t *roles, const char *list, const char *name)
{
    return json_object_get(json_object_get(roles, list), name);
}

static void activate(const struct intent_host **gateway, const struct intent_host **standby,
                     const json_t *pair)
{
    const char *active = json_string_value(json_object_get(pair, "active"));
    const struct intent_host *first = *gateway;

    if (*standby && active && strcmp(active, (*standby)->name) == 0) {
        *gateway = *standby;
        *standby = first;
    }
}

void trace_roles_activate(struct intent *intent, const json_t *roles)
{
    for (uint32_t i = 0; i < intent->endpoint_count; i++) {
        struct intent_endpoint *peer = &intent->endpoints[i];

        if (peer->standby)
            activate(&peer->host, &peer->standby, find_entry(roles, "peers", peer->name));
    }
    for (uint32_t i = 0; i < intent->router_count; i++) {
        struct intent_router *router = &intent->routers[i];

        activate(&router->gateway, &router->standby,
                 find_entry(roles, "uplinks", router->logical.name));
    }
}

json_t *trace_roles_describe_standby(const struct intent_endpoint *peer, const json_t *roles)
{
    const json_t *states = json_object_get(find_entry(roles, "peers", peer->name), "states");
    const char *active = json_string_value(json_object_get(states, peer->host->name));
    const char *other = json_string_value(json_object_get(states, peer->standby->name));

    return active && other
               ? json_sprintf("host %s is active and %s, and host %s is %s", peer->host->name,
                              active, peer->standby->name, other)
               : json_sprintf("host %s may have taken over; only the network's hosts know",
                              peer->standby->name);
}

static bool is_service_node(const struct intent *intent, const struct intent_host *host)
{
    for (uint32_t i = 0; i < intent->service_node_count; i++) {
        if (intent->service_nodes[i] == host)
            return true;
    }
    return false;
}

json_t *trace_roles_describe_replication(const struct intent *intent,
                                         const struct intent_endpoint *from,
                                         const union ibv_gid *group, const json_t *roles)
{
    const char *node = json_string_value(find_entry(roles, "replication", from->network->name));
    const char *host = from->host->name;

    if (!from->network->uses_service_nodes || is_service_node(intent, from->host))
        return json_sprintf("host %s sends a copy to each host that %s", host,
                            !group || gid_is_broadcast(group) ? "carries the network"
                                                              : "has a member");
    if (!node)
        return json_sprintf("host %s sends one copy to a service node; only the network's hosts "
                            "know which",
                            host);
    return *node
               ? json_sprintf("host %s sends one copy to service node %s, which sends the others",
                              host, node)
               : json_sprintf("no service node is up, so host %s sends a copy to each host", host);
}

bool trace_roles_is_member(const struct intent_endpoint *peer, const union ibv_gid *group)
{
    union ibv_gid listed;
    json_t *text;
    size_t i;

    json_array_foreach (peer->groups, i, text) {
        if (ip_parse(json_string_value(text), &listed) && gid_equals(&listed, group))
            return true;
    }
    return false;
}
