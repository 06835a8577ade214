#include "host/net/nat_plan.h"

#include <errno.h>

/* Appends a new value. After any failure, the array is NULL. */
static void append(json_t **array, json_t *value)
{
    if (json_array_append_new(*array, value) == 0)
        return;
    json_decref(*array);
    *array = NULL;
}

static json_t *describe_uplink(const struct carried_router *router)
{
    const struct net_router *logical = &router->logical;
    const struct net_nat *nat = &logical->nat;
    struct ip_text via = ip_format(&nat->via);
    json_t *routes = json_array();

    for (uint32_t i = 0; i < logical->route_count; i++) {
        const struct net_route *route = &logical->routes[i];

        if (route->kind != NET_ROUTE_UPLINK &&
            gid_is_ipv4(&route->to.ip) == gid_is_ipv4(&nat->address.ip))
            append(&routes, json_string(subnet_format(&route->to).text));
    }
    return json_pack("{s:s, s:s*, s:b, s:o}", "address", subnet_format(&nat->address).text, "via",
                     nat->has_via ? via.text : NULL, "active", router->uplink.is_here, "routes",
                     routes);
}

int nat_plan_add(json_t *plan, const struct net_table *table)
{
    if (!table || !table->serves_uplink)
        return 0;

    json_t *hosts = json_array(), *ports = json_array(), *uplinks = json_object();
    bool has_failed = false;

    for (uint32_t i = 0; i < table->closed_host_count; i++)
        append(&hosts, json_string(ip_format(&table->closed_hosts[i]).text));
    for (size_t i = 0; i < ARRAY_SIZE(table->closed_ports.ports); i++)
        append(&ports, json_integer(table->closed_ports.ports[i]));
    for (uint32_t i = 0; i < table->router_count; i++) {
        const struct carried_router *router = &table->routers[i];

        if (net_serves_uplink(router, &table->host))
            has_failed |=
                json_object_set_new(uplinks, router->logical.name, describe_uplink(router));
    }

    json_t *nat = json_pack("{s:o, s:o, s:o}", "hosts", hosts, "ports", ports, "uplinks", uplinks);
    return json_object_set_new(plan, "nat", nat) || has_failed ? -ENOMEM : 0;
}
