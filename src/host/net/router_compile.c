#include "host/net/router_compile.h"

#include <stdio.h>
#include <stdlib.h>

#include "host/net/roles.h"
#include "host/net/route_check.h"
#include "host/net/rules.h"
#include "params/network.h"

#define MAX_ROUTERS 65536
#define MAX_PORTS 1024
#define MAX_ROUTES 4096

struct router_compiler {
    struct intent *intent;
    json_t *network_indices; /* By name. */
    json_t *router_names;
    json_t *physical_addresses; /* Maps each address on the physical network to its holder. */
};

static int out_of_memory(const struct json_field *field)
{
    return reason_set(field->reason, -ENOMEM, "out of memory");
}

static bool overlaps(const struct subnet *a, const struct subnet *b)
{
    return subnet_contains(a, &b->ip) || subnet_contains(b, &a->ip);
}

static bool parse_prefix(const struct json_field *field, struct subnet *subnet)
{
    const char *text = json_string_value(field->value);

    return text && subnet_parse(text, subnet) &&
           (!gid_is_ipv4(&subnet->ip) || subnet->prefix_bits >= NET_IPV4_PREFIX_BITS);
}

/* Reads the address of a router's interface, with the length of its prefix. */
static int read_interface(const struct json_field *field, struct subnet *address)
{
    if (!parse_prefix(field, address) || address->prefix_bits == NET_ADDRESS_BITS ||
        address->prefix_bits == (gid_is_ipv4(&address->ip) ? NET_IPV4_PREFIX_BITS : 0))
        return REFUSE(field,
                      "%sgive an address with the length of its prefix, such as \"10.1.0.1/24\"",
                      field->value ? "" : "it is missing; ");
    if (!net_is_routable(&address->ip))
        return REFUSE(field, "give a unicast address that is not a loopback or link-local address");
    if (!net_subnet_has_host(address, &address->ip))
        return REFUSE(field,
                      "that is the subnet's own or broadcast address; give a host's address");
    return 0;
}

/* Requires a subnet that overlaps none of the router's ports, whose routes are still the first. */
static int require_apart(const struct intent_router *router, const struct json_field *field,
                         const struct subnet *subnet)
{
    for (uint32_t i = 0; i < router->port_count; i++) {
        const struct subnet *other = &router->logical.routes[i].to;

        if (overlaps(other, subnet))
            return REFUSE(field, "%s overlaps %s, the subnet of the router's ports[%u]",
                          net_subnet_format(subnet).text, net_subnet_format(other).text, i);
    }
    return 0;
}

static int read_port(const struct router_compiler *compiler, const struct json_field *field,
                     struct intent_router *router)
{
    struct json_field name = field_member(field, "network"), given = field_member(field, "address");
    const char *text = json_string_value(name.value);
    const json_t *index = text ? json_object_get(compiler->network_indices, text) : NULL;
    struct subnet address;

    if (field_require_object(field, (const char *[]){"network", "address", NULL}))
        return -EINVAL;
    if (!index)
        return text ? REFUSE(&name, "there is no network '%.64s'", text)
                    : REFUSE(&name, "%sgive a network's name", name.value ? "" : "it is missing; ");

    struct intent_network *network = &compiler->intent->networks[json_integer_value(index)];
    for (uint32_t i = 0; i < router->port_count; i++) {
        if (router->logical.routes[i].network == network->id)
            return REFUSE(&name, "the router has a port in '%s' already", text);
    }
    if (read_interface(&given, &address))
        return -EINVAL;

    struct subnet subnet = {net_subnet_first(&address), address.prefix_bits};
    struct net_ports *ports = &network->ports;
    if (require_apart(router, &given, &subnet))
        return -EINVAL;
    if (ports->count++ && (!gid_equals(&ports->subnet.ip, &subnet.ip) ||
                           ports->subnet.prefix_bits != subnet.prefix_bits))
        return REFUSE(&given,
                      "another router gives '%s' the subnet %s, and a network has one subnet", text,
                      net_subnet_format(&ports->subnet).text);
    ports->subnet = subnet;
    router->logical.routes[router->logical.route_count++] = (struct net_route){
        subnet, NET_ROUTE_CONNECTED, network->id, address.ip, router->port_count};
    router->ports[router->port_count++] = (struct intent_port){network, address.ip};
    return 0;
}

static void note_holder(json_t *holders, const union ibv_gid *address, const char *name)
{
    json_object_setn_new_nocheck(holders, (const char *)address, sizeof(*address),
                                 json_string_nocheck(name));
}

static json_t *list_physical_addresses(const struct intent *intent)
{
    json_t *holders = json_object();

    for (uint32_t i = 0; i < intent->host_count; i++)
        note_holder(holders, &intent->hosts[i].address, intent->hosts[i].name);
    for (uint32_t i = 0; i < intent->endpoint_count; i++) {
        const struct intent_endpoint *endpoint = &intent->endpoints[i];

        if (endpoint->is_physical || endpoint->is_exposed)
            note_holder(holders, &endpoint->address, endpoint->name);
    }
    return holders;
}

static int read_uplink(struct router_compiler *compiler, const struct json_field *field,
                       struct intent_router *router)
{
    static const char *const keys[] = {"gateway", "standby", "address", "via", NULL};
    struct json_field address = field_member(field, "address"), via = field_member(field, "via");
    struct net_router *logical = &router->logical;
    struct net_nat *nat = &logical->nat;
    const union ibv_gid *own = &nat->address.ip;

    if (field_require_object(field, keys) ||
        roles_read_gateways(compiler->intent, field, &router->gateway, &router->standby) ||
        read_interface(&address, &nat->address) || require_apart(router, &address, &nat->address) ||
        (via.value && field_read_address(&via, &nat->via)))
        return -EINVAL;
    if (via.value && (!subnet_contains(&nat->address, &nat->via) || gid_equals(&nat->via, own)))
        return REFUSE(&via, "give the address of a physical router in %s",
                      net_subnet_format(&nat->address).text);
    if (!compiler->physical_addresses &&
        !(compiler->physical_addresses = list_physical_addresses(compiler->intent)))
        return out_of_memory(field);

    const json_t *holder =
        json_object_getn(compiler->physical_addresses, (const char *)own, sizeof(*own));
    if (holder)
        return REFUSE(&address,
                      "'%s' has that already; give an unused address of the gateway's subnet",
                      json_string_value(holder));
    note_holder(compiler->physical_addresses, own, logical->name);
    nat->has_via = via.value;
    logical->has_uplink = true;

    struct subnet all = {*own, gid_is_ipv4(own) ? NET_IPV4_PREFIX_BITS : 0};
    logical->routes[logical->route_count++] =
        (struct net_route){{net_subnet_first(&all), all.prefix_bits}, .kind = NET_ROUTE_UPLINK};
    return 0;
}

/* Reads everything but the routes and the rules, which may refer to later routers. */
static int read_router(struct router_compiler *compiler, const struct json_field *field)
{
    static const char *const keys[] = {"name",  "owner",   "ports",  "routes",
                                       "rules", "default", "uplink", NULL};
    struct intent *intent = compiler->intent;
    struct intent_router *router = &intent->routers[intent->router_count++];
    struct json_field name = field_member(field, "name"), owner = field_member(field, "owner");
    struct json_field ports = field_member(field, "ports"), routes = field_member(field, "routes");
    struct json_field uplink = field_member(field, "uplink");
    const char *text = json_string_value(name.value);
    size_t port_count = json_array_size(ports.value), route_count = json_array_size(routes.value);

    if (field_require_object(field, keys) || field_read_name(&name, text) ||
        field_read_account(&owner, &router->owner) || field_require_array(&ports, MAX_PORTS) ||
        field_require_array(&routes, MAX_ROUTES))
        return -EINVAL;
    if (json_object_get(compiler->router_names, text) || intent_find_endpoint(intent, text))
        return REFUSE(&name, "another router or an endpoint has that name");
    snprintf(router->logical.name, sizeof(router->logical.name), "%s", text);
    router->ports = calloc(port_count + 1, sizeof(*router->ports));
    router->next_routers = calloc(route_count + 1, sizeof(*router->next_routers));
    router->logical.routes = calloc(port_count + route_count + 1, sizeof(*router->logical.routes));
    if (!router->ports || !router->next_routers || !router->logical.routes ||
        json_object_set_new(compiler->router_names, text, json_true()))
        return out_of_memory(field);
    for (size_t i = 0; i < port_count; i++) {
        struct json_field port = field_element(&ports, i);

        if (read_port(compiler, &port, router))
            return -EINVAL;
    }
    return uplink.value ? read_uplink(compiler, &uplink, router) : 0;
}

static int compare_ports(const void *a, const void *b)
{
    const struct net_port *left = a, *right = b;
    int order = memcmp(&left->address, &right->address, sizeof(left->address));

    return order ? order : (int)left->router - (int)right->router;
}

/* Gives each network the list of its ports, which read_port() has counted. */
static bool list_ports(struct intent *intent)
{
    for (uint32_t i = 0; i < intent->network_count; i++) {
        struct net_ports *ports = &intent->networks[i].ports;

        if (ports->count && !(ports->ports = calloc(ports->count, sizeof(*ports->ports))))
            return false;
        ports->count = 0;
    }
    for (uint32_t i = 0; i < intent->router_count; i++) {
        for (uint32_t j = 0; j < intent->routers[i].port_count; j++) {
            const struct intent_port *port = &intent->routers[i].ports[j];
            struct net_ports *ports = &port->network->ports;

            ports->ports[ports->count++] = (struct net_port){port->address, i};
        }
    }
    for (uint32_t i = 0; i < intent->network_count; i++) {
        struct net_ports *ports = &intent->networks[i].ports;

        if (ports->count)
            qsort(ports->ports, ports->count, sizeof(*ports->ports), compare_ports);
    }
    return true;
}

static int read_destination(const struct intent_router *router, const struct json_field *field,
                            struct subnet *to)
{
    const struct net_router *logical = &router->logical;

    if (!parse_prefix(field, to))
        return REFUSE(field, "%sgive a subnet, such as \"10.2.0.0/16\" or \"0.0.0.0/0\"",
                      field->value ? "" : "it is missing; ");

    union ibv_gid first = net_subnet_first(to);
    if (!gid_equals(&first, &to->ip))
        return REFUSE(field, "the address has bits beyond its prefix; the subnet is %s",
                      net_subnet_format(to).text);
    for (const struct net_route *other = logical->routes;
         other < logical->routes + logical->route_count; other++) {
        if (other->kind == NET_ROUTE_CONNECTED && other->to.prefix_bits <= to->prefix_bits &&
            subnet_contains(&other->to, &to->ip))
            return REFUSE(field, "%s overlaps %s, the subnet of the router's ports[%u]",
                          net_subnet_format(to).text, net_subnet_format(&other->to).text,
                          other->index);
        if (other->to.prefix_bits == to->prefix_bits && gid_equals(&other->to.ip, &to->ip))
            return REFUSE(field, other->kind == NET_ROUTE_UPLINK
                                     ? "the router's uplink is its default route"
                                     : "the router has a route to that subnet already");
    }
    return 0;
}

static int read_route(const struct intent *intent, const struct json_field *field,
                      struct intent_router *router)
{
    struct json_field to = field_member(field, "to"), via = field_member(field, "via");
    struct net_route route = {.kind = NET_ROUTE_STATIC, .index = field->index};
    const struct net_port *next = NULL;

    if (field_require_object(field, (const char *[]){"to", "via", NULL}) ||
        read_destination(router, &to, &route.to) || field_read_address(&via, &route.via))
        return -EINVAL;
    if (gid_is_ipv4(&route.via) != gid_is_ipv4(&route.to.ip))
        return REFUSE(&via, "give an IPv%d address, as in \"to\"",
                      gid_is_ipv4(&route.to.ip) ? 4 : 6);
    for (uint32_t i = 0; !next && i < router->port_count; i++) {
        next = net_find_port(&router->ports[i].network->ports, &route.via);
        route.network = router->ports[i].network->id;
    }
    if (!next)
        return REFUSE(&via,
                      "give the address of another router's port in one of this router's networks");
    if (&intent->routers[next->router] == router)
        return REFUSE(&via, "that is the router's own port, which makes a route loop");
    router->next_routers[route.index] = next->router;
    router->logical.routes[router->logical.route_count++] = route;
    return 0;
}

static int read_routes_and_rules(const struct intent *intent, const struct json_field *field,
                                 struct intent_router *router)
{
    struct json_field routes = field_member(field, "routes");

    for (size_t i = 0; i < json_array_size(routes.value); i++) {
        struct json_field route = field_element(&routes, i);

        if (read_route(intent, &route, router))
            return -EINVAL;
    }
    if (net_router_index(&router->logical))
        return out_of_memory(field);
    return rules_compile(field, &(struct rule_scope){intent, .router = router},
                         &router->logical.flows);
}

/* A step of union-find with path halving. */
static struct intent_network *find_group(struct intent *intent, struct intent_network *network)
{
    while (network->group != network) {
        network->group = network->group->group;
        network = &intent->networks[network->group - intent->networks];
    }
    return network;
}

/* The network with the lowest id stands for a group, whatever the order of the document. */
static void join_groups(struct intent *intent)
{
    for (uint32_t i = 0; i < intent->router_count; i++) {
        const struct intent_router *router = &intent->routers[i];

        for (uint32_t j = 1; j < router->port_count; j++) {
            struct intent_network *a = find_group(intent, router->ports[0].network),
                                  *b = find_group(intent, router->ports[j].network);

            a->group = b->group = a->id < b->id ? a : b;
        }
    }
    for (uint32_t i = 0; i < intent->network_count; i++)
        intent->networks[i].group = find_group(intent, &intent->networks[i]);
    for (uint32_t i = 0; i < intent->router_count; i++) {
        struct intent_router *router = &intent->routers[i];

        router->group = router->port_count ? router->ports[0].network->group : NULL;
    }
}

static int read_routers(struct router_compiler *compiler, const struct json_field *routers)
{
    struct intent *intent = compiler->intent;
    size_t count = json_array_size(routers->value);
    int error = 0;

    if (!(intent->routers = calloc(count, sizeof(*intent->routers))))
        return out_of_memory(routers);
    for (uint32_t i = 0; i < intent->network_count; i++) {
        if (json_object_set_new(compiler->network_indices, intent->networks[i].name,
                                json_integer(i)))
            return out_of_memory(routers);
    }
    for (size_t i = 0; !error && i < count; i++) {
        struct json_field router = field_element(routers, i);

        error = read_router(compiler, &router);
    }
    if (!error)
        error = list_ports(intent) ? route_check_ports(intent, routers) : out_of_memory(routers);
    for (size_t i = 0; !error && i < count; i++) {
        struct json_field router = field_element(routers, i);

        error = read_routes_and_rules(intent, &router, &intent->routers[i]);
    }
    if (error)
        return error;
    join_groups(intent);
    return route_check_paths(intent, routers);
}

int routers_compile(struct intent *intent, const struct json_field *routers)
{
    if (field_require_array(routers, MAX_ROUTERS))
        return -EINVAL;
    if (!json_array_size(routers->value))
        return 0;

    struct router_compiler compiler = {intent, json_object(), json_object(), NULL};
    int error = read_routers(&compiler, routers);

    json_decref(compiler.network_indices);
    json_decref(compiler.router_names);
    json_decref(compiler.physical_addresses);
    return error;
}

void routers_free(struct intent *intent)
{
    for (uint32_t i = 0; i < intent->network_count; i++)
        free(intent->networks[i].ports.ports);
    for (uint32_t i = 0; i < intent->router_count; i++) {
        net_router_free(&intent->routers[i].logical);
        free(intent->routers[i].ports);
        free(intent->routers[i].next_routers);
    }
    free(intent->routers);
}
