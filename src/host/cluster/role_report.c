#include "host/cluster/role_report.h"

#include "host/nic/overlay/replication.h"
#include "params/network.h"

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

static const char *name_of(const struct net_table *table, const union ibv_gid *host)
{
    const struct net_peer *peer = net_find_peer(table, host);

    return peer ? peer->name : table->host_name;
}

static json_t *describe_nodes(const struct overlay *overlay, const json_t *view)
{
    static const char *const names[] = {[HEALTH_UNKNOWN] = "starting",
                                        [HEALTH_DOWN] = "down",
                                        [HEALTH_RECOVERING] = "recovering",
                                        [HEALTH_UP] = "up"};
    const struct net_table *table = overlay->table;
    json_t *nodes = json_object();

    for (uint32_t i = 0; table && i < table->service_node_count; i++) {
        const union ibv_gid *node = &table->service_nodes[i];
        const struct tunnel_peer *peer = keyring_find(overlay->keyring, node);
        enum health_state state = gid_equals(node, &table->host) ? HEALTH_UP
                                  : peer                         ? peer->health.state
                                                                 : HEALTH_DOWN;

        if (json_object_get(json_object_get(view, "hosts"), name_of(table, node)))
            json_object_set_new(nodes, name_of(table, node), json_string(names[state]));
    }
    return nodes;
}

/* Adds nothing for a location without a standby. */
static void add_gateways(json_t *list, const char *name, const struct net_table *table,
                         const struct net_location *location)
{
    static const char *const names[] = {[GATEWAY_DOWN] = "down",
                                        [GATEWAY_UNREADY] = "unready",
                                        [GATEWAY_RECOVERING] = "recovering",
                                        [GATEWAY_UP] = "up"};

    if (location && location->has_standby)
        json_object_set_new(
            list, name,
            json_pack("{s:s, s:{s:s, s:s}}", "active", name_of(table, &location->host), "states",
                      name_of(table, &location->gateways[0]), names[location->gateway_states[0]],
                      name_of(table, &location->gateways[1]), names[location->gateway_states[1]]));
}

static void add_network(json_t *report, const struct overlay *overlay, const json_t *source)
{
    const struct net_table *table = overlay->table;
    const struct carried_network *network =
        net_find_network(table, json_integer_value(json_object_get(source, "id")));
    union ibv_gid address;
    json_t *endpoint;
    size_t i;

    if (!network)
        return;
    if (network->uses_service_nodes) {
        const union ibv_gid *node = replication_choose_node(overlay, network);

        json_object_set_new(json_object_get(report, "replication"), text_of(source, "name"),
                            json_string(node ? name_of(table, node) : ""));
    }
    json_array_foreach (json_object_get(source, "endpoints"), i, endpoint) {
        if (*text_of(endpoint, "standby") && ip_parse(text_of(endpoint, "address"), &address))
            add_gateways(json_object_get(report, "peers"), text_of(endpoint, "name"), table,
                         net_locate(network, &address));
    }
}

static void add_router(json_t *report, const struct net_table *table, const char *name)
{
    for (uint32_t i = 0; table && i < table->router_count; i++) {
        if (strcmp(table->routers[i].logical.name, name) == 0)
            add_gateways(json_object_get(report, "uplinks"), name, table,
                         &table->routers[i].uplink);
    }
}

json_t *role_report_describe(struct overlay *overlay, const json_t *view)
{
    const struct net_table *table = overlay_lock(overlay);
    json_t *report = json_pack("{s:o, s:{}, s:{}, s:{}}", "service_nodes",
                               describe_nodes(overlay, view), "replication", "peers", "uplinks");
    json_t *each;
    size_t i;

    json_array_foreach (json_object_get(view, "networks"), i, each)
        add_network(report, overlay, each);
    json_array_foreach (json_object_get(view, "routers"), i, each)
        add_router(report, table, text_of(each, "name"));
    overlay_unlock(overlay);
    return report;
}
