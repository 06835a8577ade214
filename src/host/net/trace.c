#include "host/net/trace.h"

#include <stdlib.h>

#include "host/net/field.h"
#include "host/net/nat.h"
#include "host/net/route.h"
#include "host/net/trace_roles.h"
#include "params/network.h"

struct net_trace {
    const struct intent *intent;
    const char *account; /* NULL for an operator. */
    const struct intent_endpoint *from, *to;
    const char *target; /* The destination as the user wrote it. */
    struct net_query query;
    uint32_t operation;
    struct net_table *table; /* Of the source's host. */
    struct net_path path;
    const json_t *roles;
    json_t *steps;
};

/* A user sees the same networks and routers as in `fairverbs net show`. */
static bool sees_network(const struct net_trace *trace, const struct intent_network *network)
{
    if (!trace->account || (network->owner && strcmp(network->owner, trace->account) == 0))
        return true;
    for (uint32_t i = 0; i < network->endpoint_count; i++) {
        const char *account = network->endpoints[i].account;

        if (account && strcmp(account, trace->account) == 0)
            return true;
    }
    return false;
}

static bool sees_router(const struct net_trace *trace, const struct intent_router *router)
{
    for (uint32_t i = 0; i < router->port_count; i++) {
        if (!sees_network(trace, router->ports[i].network))
            return false;
    }
    return true;
}

static const struct intent_endpoint *find_endpoint(const struct net_trace *trace, const char *name)
{
    const struct intent_endpoint *endpoint = intent_find_endpoint(trace->intent, name);

    return endpoint && sees_network(trace, endpoint->network) ? endpoint : NULL;
}

/* These two find what the table has copied from the intent. */
static const struct intent_network *network_with(const struct net_trace *trace, uint32_t id)
{
    const struct intent_network *network = trace->intent->networks;

    while (network->id != id)
        network++;
    return network;
}

static const struct intent_router *router_at(const struct net_trace *trace, uint32_t hop)
{
    const struct intent_router *router = trace->intent->routers;

    while (strcmp(router->logical.name, trace->path.routers[hop]->logical.name) != 0)
        router++;
    return router;
}

static void add_step(const struct net_trace *trace, const char *stage, json_t *text)
{
    json_array_append_new(trace->steps, json_pack("{s:s, s:o}", "stage", stage, "text", text));
}

/* Reads the kind of traffic into the trace's query and operation. */
static int read_traffic(struct net_trace *trace, const struct json_field *root)
{
    struct json_field transport = field_member(root, "transport"),
                      protocol = field_member(root, "protocol");
    struct json_field operation = field_member(root, "operation"),
                      port = field_member(root, "port");
    uint32_t index = 0, port_number = 0;

    if (transport.value && protocol.value)
        return REFUSE(&protocol, "give a protocol or a transport, and not both");
    if ((transport.value &&
         field_read_word(&transport, net_transport_names, "rc, uc or ud", &index)) ||
        (protocol.value &&
         field_read_word(&protocol, net_protocol_names, "tcp, udp, icmp or ud", &index)) ||
        (operation.value && field_read_word(&operation, net_operation_names,
                                            "send, write, read or atomic", &trace->operation)) ||
        (port.value && field_read_number(&port, 1, UINT16_MAX, &port_number)))
        return -EINVAL;
    index += protocol.value ? NET_UD : NET_RC;
    if (!(net_operations_of(index) >> trace->operation & 1))
        return REFUSE(&operation, "%s has none such", net_transport_name(index));
    if (port_number && (index == NET_ICMP || (index == NET_UD && transport.value)))
        return REFUSE(&port, index == NET_UD
                                 ? "a datagram has none; a UD service has the protocol ud"
                                 : "icmp has none");
    if (!port_number && (index == NET_TCP || index == NET_UDP))
        return REFUSE(&port, "it is missing; give the destination port");
    trace->query = (struct net_query){.transport = index, .port = port_number};
    return 0;
}

static int read_request(struct net_trace *trace, const struct json_field *root)
{
    struct json_field from = field_member(root, "from"), to = field_member(root, "to");

    if (read_traffic(trace, root))
        return -EINVAL;
    if (!json_is_string(from.value) || !json_is_string(to.value))
        return REFUSE(root, "give two endpoints");
    trace->target = json_string_value(to.value);
    trace->from = find_endpoint(trace, json_string_value(from.value));
    trace->to = find_endpoint(trace, trace->target);
    if (trace->from && (trace->to || ip_parse(trace->target, &trace->query.to)))
        return 0;
    return reason_set(root->reason, -EINVAL,
                      "there is no endpoint '%.100s'; see 'fairverbs net show'",
                      json_string_value((trace->from ? &to : &from)->value));
}

/* Returns the endpoint at which the path ends, or NULL. */
static const struct intent_endpoint *find_reached(const struct net_trace *trace)
{
    if (!trace->path.destination || !trace->path.destination_network)
        return NULL;

    const struct intent_endpoint *endpoint = network_with(trace, trace->path.vni)->endpoints;
    while (!gid_equals(&endpoint->address, &trace->query.to))
        endpoint++;
    return endpoint;
}

/* Returns false if the user has named an endpoint that its address does not lead to. */
static bool describe_named(const struct net_trace *trace, const struct intent_endpoint *reached)
{
    const struct intent_endpoint *to = trace->to;
    bool is_joined = to->network->group == trace->from->network->group;
    bool is_missed =
        reached ? reached != to : !trace->path.hop_count || trace->path.end == NET_PATH_TO_PORT;

    add_step(trace, "destination",
             json_sprintf("%s is %s in network %s%s", to->name, ip_format(&to->address).text,
                          to->network->name,
                          !is_joined  ? ", and nothing passes between networks that no router joins"
                          : is_missed ? ", but that address leads into another network"
                                      : ""));
    return is_joined && !is_missed;
}

/* Returns false if the trace ends here, before any router. */
static bool describe_destination(struct net_trace *trace)
{
    const struct net_path *path = &trace->path;
    const struct intent_endpoint *reached = find_reached(trace);

    if (!trace->to && reached && sees_network(trace, reached->network))
        trace->to = reached;
    if (trace->to)
        return describe_named(trace, reached);
    add_step(trace, "destination",
             json_sprintf("no endpoint of %s has %s%s", trace->from->network->name, trace->target,
                          path->hop_count ? ", so it goes to a router" : ""));
    return path->hop_count;
}

/*
 * Adds a step for the rules of `source`, which is a network or a router of the document, or NULL if
 * the user may not see those rules. `prefix` starts the step's text.
 */
static bool run_rules(const struct net_trace *trace, const struct flows *flows,
                      const json_t *source, json_t *prefix)
{
    uint32_t index = flows_match(flows, &trace->query, trace->operation);
    bool allows = index < flows->rule_count ? flows->rules[index].allows : flows->allows_by_default;
    const char *transport = net_transport_name(trace->query.transport);
    const char *operation = net_operation_names[trace->operation],
               *start = json_string_value(prefix);
    char *rule = json_dumps(json_array_get(json_object_get(source, "rules"), index), 0);

    add_step(trace, "rules",
             !source ? json_sprintf("%sits rules %s %s %s", start, allows ? "allow" : "deny",
                                    transport, operation)
             : index == flows->rule_count
                 ? json_sprintf("%snone of %u matches %s %s, and the default is to %s", start,
                                index, transport, operation, allows ? "allow" : "deny")
                 : json_sprintf("%srule %u is the first to match %s %s: %s", start, index + 1,
                                transport, operation, rule ? rule : "?"));
    free(rule);
    json_decref(prefix);
    return allows;
}

static bool run_network(const struct net_trace *trace, const struct intent_network *network)
{
    if (!sees_network(trace, network))
        return run_rules(trace, &network->flows, NULL, json_string("another account's network: "));
    return run_rules(
        trace, &network->flows, intent_find_network(trace->intent->document, network->name),
        trace->path.hop_count ? json_sprintf("network %s: ", network->name) : json_string(""));
}

static json_t *describe_route(const struct net_trace *trace, const struct intent_router *router,
                              const struct net_route *route)
{
    const char *name = router->logical.name;
    struct subnet_text to = net_subnet_format(&route->to);

    if (!sees_router(trace, router))
        return json_sprintf("%s has a route; its routes are not all your account's", name);
    if (route->kind == NET_ROUTE_UPLINK)
        return json_sprintf("%s sends %s to its uplink", name, to.text);

    const char *network = network_with(trace, route->network)->name;
    if (route->kind == NET_ROUTE_CONNECTED)
        return json_sprintf("%s has %s on its port %s in network %s", name, to.text,
                            ip_format(&route->via).text, network);
    return json_sprintf("%s has route %u to %s, via router %s at %s in network %s", name,
                        route->index + 1, to.text,
                        trace->intent->routers[router->next_routers[route->index]].logical.name,
                        ip_format(&route->via).text, network);
}

static bool run_router(const struct net_trace *trace, uint32_t hop)
{
    const struct intent_router *router = router_at(trace, hop);
    const struct net_route *route = net_router_lookup(&router->logical, &trace->query.to);
    const json_t *routers = json_object_get(trace->intent->document, "routers");
    const char *name = router->logical.name;

    if (!route || !net_is_routable(&trace->query.to)) {
        add_step(trace, "router",
                 json_sprintf("%s has no route to %s", name, ip_format(&trace->query.to).text));
        return false;
    }
    add_step(trace, "router", describe_route(trace, router, route));
    return run_rules(trace, &router->logical.flows,
                     sees_router(trace, router)
                         ? json_array_get(routers, router - trace->intent->routers)
                         : NULL,
                     json_sprintf("router %s: ", name));
}

/* Explains a path that crosses its routers, but does not reach the destination. */
static void describe_fault(const struct net_trace *trace)
{
    enum net_path_fault fault = trace->path.fault;

    if (fault == NET_FAULT_NO_WAY_BACK)
        add_step(trace, "return",
                 json_sprintf("the routes from there to %s do not lead back to %s",
                              ip_format(&trace->query.from).text, trace->from->name));
    else if (fault == NET_FAULT_NOT_ROUTED)
        add_step(trace, "router",
                 json_string("routers carry no traffic of plain VXLAN peers or of physical peers"));
    else
        add_step(trace, "destination",
                 json_sprintf("no endpoint of the last router's network has %s",
                              ip_format(&trace->query.to).text));
}

static void describe_location(const struct net_trace *trace, const struct intent_host *host)
{
    add_step(trace, "location",
             host == trace->from->host
                 ? json_sprintf("host %s has both, so nothing crosses to another", host->name)
                 : json_sprintf("VXLAN with VNI %u to host %s at %s, UDP port %u", trace->path.vni,
                                host->name, ip_format(&host->address).text,
                                trace->intent->vxlan_port));
}

/* Returns why the uplink drops the packet, or NULL. */
static const char *find_uplink_refusal(const struct net_trace *trace)
{
    const struct net_query *query = &trace->query;
    struct nat_ports closed = nat_closed_ports(trace->intent);

    if (NET_RDMA_TRANSPORTS >> query->transport & 1)
        return "an uplink carries only IP traffic, and no RoCE; see --protocol";
    for (size_t i = 0; query->transport == NET_UDP && i < ARRAY_SIZE(closed.ports); i++) {
        if (closed.ports[i] == query->port)
            return "an uplink lets nothing out to the UDP ports of RoCE and VXLAN";
    }
    for (uint32_t i = 0; i < trace->intent->host_count; i++) {
        if (gid_equals(&trace->intent->hosts[i].address, &query->to))
            return "an uplink lets nothing out to the hosts of the intent";
    }
    return NULL;
}

static bool leave_through_uplink(const struct net_trace *trace)
{
    const struct intent_router *router = router_at(trace, trace->path.hop_count - 1);
    const char *refusal =
        trace->to ? "the packet would leave the virtual networks" : find_uplink_refusal(trace);

    if (refusal) {
        add_step(trace, "nat", json_string(refusal));
        return false;
    }
    if (!sees_router(trace, router)) {
        add_step(trace, "nat", json_string("the uplink's gateway translates the source address"));
        return true;
    }
    describe_location(trace, router->gateway);
    add_step(trace, "nat",
             json_sprintf("host %s%s%s translates the source to %s", router->gateway->name,
                          router->standby ? ", or else its standby " : "",
                          router->standby ? router->standby->name : "",
                          ip_format(&router->logical.nat.address.ip).text));
    return true;
}

static bool reach_port(const struct net_trace *trace)
{
    add_step(trace, "port",
             json_sprintf("%s is a port of router %s, which answers only pings",
                          ip_format(&trace->query.to).text,
                          router_at(trace, trace->path.hop_count - 1)->logical.name));
    return trace->query.transport == NET_ICMP;
}

static bool cross_routers(const struct net_trace *trace)
{
    const struct net_path *path = &trace->path;

    for (uint32_t hop = 0; hop < path->hop_count; hop++) {
        if (!run_router(trace, hop))
            return false;
    }
    if (path->end == NET_PATH_NONE) {
        describe_fault(trace);
        return false;
    }
    add_step(trace, "return",
             json_sprintf("the routes from there to %s lead back to %s",
                          ip_format(&trace->query.from).text, trace->from->name));
    if (path->end != NET_PATH_TO_ENDPOINT)
        return path->end == NET_PATH_TO_UPLINK ? leave_through_uplink(trace) : reach_port(trace);

    const struct intent_endpoint *reached = find_reached(trace);
    if (!run_network(trace, reached->network))
        return false;
    if (sees_network(trace, reached->network))
        describe_location(trace, reached->host);
    return true;
}

static bool cross_gateway(const struct net_trace *trace, const struct intent_endpoint *physical,
                          const struct intent_endpoint *inner)
{
    if (!physical->is_physical)
        return true;
    add_step(trace, "gateway",
             inner->is_exposed ? json_sprintf("host %s relays plain RoCEv2 between %s and %s",
                                              physical->host->name, physical->name, inner->name)
                               : json_sprintf("%s is not exposed to physical peers", inner->name));
    if (inner->is_exposed && physical->standby)
        add_step(trace, "standby", trace_roles_describe_standby(physical, trace->roles));
    return inner->is_exposed;
}

/* Adds a step for each physical peer that the source's datagrams to the group reach. */
static void list_physical_members(const struct net_trace *trace)
{
    const struct intent_network *network = trace->from->network;

    for (uint32_t i = 0; i < network->endpoint_count; i++) {
        if (&network->endpoints[i] != trace->from &&
            trace_roles_is_member(&network->endpoints[i], &trace->query.to))
            cross_gateway(trace, &network->endpoints[i], trace->from);
    }
}

static bool trace_group(const struct net_trace *trace)
{
    const struct intent_endpoint *from = trace->from;
    const union ibv_gid *group = &trace->query.to;
    bool is_ud = trace->query.transport == NET_UD;
    const char *refusal = !is_ud && NET_RDMA_TRANSPORTS >> trace->query.transport & 1
                              ? ", which only UD and IP reach; see --transport"
                          : trace->query.transport == NET_TCP ? ", which TCP does not reach"
                          : gid_is_ipv4(group) != gid_is_ipv4(&from->address)
                              ? ", but not of the network's IP version"
                          : from->is_physical && !(is_ud && trace_roles_is_member(from, group))
                              ? ", and the gateway carries only UD, for the peer's \"groups\""
                              : NULL;

    add_step(trace, "destination",
             json_sprintf("%s is a %s address%s", trace->target,
                          gid_is_broadcast(group) ? "broadcast" : "multicast",
                          refusal ? refusal : ""));
    if (refusal)
        return false;
    add_step(
        trace, "replication",
        trace_roles_describe_replication(trace->intent, from, is_ud ? group : NULL, trace->roles));
    if (is_ud)
        list_physical_members(trace);
    add_step(trace, "rules",
             json_string("each receiver has its own verdict; trace to an endpoint to see it"));
    return true;
}

static bool trace_path(struct net_trace *trace)
{
    const struct intent_endpoint *from = trace->from;

    trace->query.from = from->address;
    if (trace->to)
        trace->query.to = trace->to->address;
    net_path_from_endpoint(trace->table, from->network->id, &from->address, &trace->query.to,
                           &trace->path);
    add_step(trace, "source",
             json_sprintf("%s is %s in network %s (id %u), %s host %s", from->name,
                          ip_format(&from->address).text, from->network->name, from->network->id,
                          from->is_physical ? "behind" : "on", from->host->name));
    if (gid_is_group(&trace->query.to))
        return trace_group(trace);
    if (!describe_destination(trace))
        return false;
    if (trace->path.hop_count)
        return run_network(trace, from->network) && cross_routers(trace);
    if (!cross_gateway(trace, from, trace->to) || !run_network(trace, from->network))
        return false;
    describe_location(trace, trace->to->host);
    return cross_gateway(trace, trace->to, from);
}

json_t *trace_explain(const struct intent *intent, json_t *request, const char *account,
                      struct reason *reason)
{
    struct net_trace trace = {.intent = intent, .account = account, .operation = NET_SEND};

    if (read_request(&trace, &(struct json_field){.value = request, .reason = reason}))
        return NULL;
    if (!(trace.table = net_table_build(intent, &trace.from->host->address, 1))) {
        reason_set(reason, -ENOMEM, "out of memory");
        return NULL;
    }
    trace.roles = json_object_get(request, "roles");
    trace.steps = json_array();

    bool passes = trace_path(&trace);
    net_table_free(trace.table);
    return json_pack("{s:o, s:s}", "steps", trace.steps, "verdict", passes ? "allow" : "deny");
}
