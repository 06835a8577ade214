#include "host/net/roles.h"

#include "params/network.h"

/*
 * With fewer hosts, the copies that a sender saves do not pay for the hop through a service node.
 */
#define LARGE_NETWORK_HOSTS 5
/* IANA has not assigned this port, and bindresvport() never takes a port this low. */
#define DEFAULT_KERNEL_PORT 289
#define MAX_GROUPS 64 /* Of one physical peer. */

enum replication {
    REPLICATION_AUTO,
    REPLICATION_SENDER,
    REPLICATION_SERVICE_NODES,
};

static int read_daemon(struct intent *intent, const struct json_field *field,
                       const struct intent_host **host)
{
    const char *name = json_string_value(field->value);
    const json_t *index = name ? json_object_get(intent->host_indices, name) : NULL;

    if (!index)
        return REFUSE(field, "%sgive one of the names in \"hosts\"",
                      field->value ? "" : "it is missing; ");
    intent->hosts[json_integer_value(index)].is_daemon = true;
    *host = &intent->hosts[json_integer_value(index)];
    return 0;
}

static bool is_among(const struct intent_host *const *hosts, uint32_t count,
                     const struct intent_host *host)
{
    for (uint32_t i = 0; i < count; i++) {
        if (hosts[i] == host)
            return true;
    }
    return false;
}

int roles_read_service_nodes(struct intent *intent, const struct json_field *root)
{
    struct json_field nodes = field_member(root, "service_nodes");

    if (field_require_array(&nodes, INTENT_MAX_SERVICE_NODES))
        return -EINVAL;
    for (size_t i = 0; i < json_array_size(nodes.value); i++) {
        struct json_field node = field_element(&nodes, i);

        if (read_daemon(intent, &node, &intent->service_nodes[i]))
            return -EINVAL;
        if (is_among(intent->service_nodes, i, intent->service_nodes[i]))
            return REFUSE(&node, "the list has that host already");
        intent->service_node_count++;
    }
    return 0;
}

/* The port is privileged, so that no user can receive the packets of a helper that has stopped. */
int roles_read_kernel_hosts(struct intent *intent, const struct json_field *root)
{
    struct json_field hosts = field_member(root, "kernel_hosts");
    struct json_field port = field_member(root, "kernel_vxlan_port");
    uint32_t number = DEFAULT_KERNEL_PORT;

    if (field_require_array(&hosts, SIZE_MAX) ||
        (port.value && field_read_number(&port, 1, IPPORT_RESERVED - 1, &number)))
        return -EINVAL;
    if (number == intent->vxlan_port && json_array_size(hosts.value))
        return REFUSE(&port, "give another port than \"vxlan_port\"");
    intent->kernel_port = number;
    for (size_t i = 0; i < json_array_size(hosts.value); i++) {
        struct json_field host = field_element(&hosts, i);
        const json_t *index = json_object_get(intent->host_indices, json_string_value(host.value));

        if (!index)
            return REFUSE(&host, "give one of the names in \"hosts\"");
        if (intent->hosts[json_integer_value(index)].uses_kernel)
            return REFUSE(&host, "the list has that host already");
        intent->hosts[json_integer_value(index)].uses_kernel = true;
    }
    return 0;
}

static bool is_large(const struct intent_network *network)
{
    const struct intent_host *hosts[LARGE_NETWORK_HOSTS];
    uint32_t count = 0;

    for (uint32_t i = 0; i < network->endpoint_count && count < LARGE_NETWORK_HOSTS; i++) {
        if (!is_among(hosts, count, network->endpoints[i].host))
            hosts[count++] = network->endpoints[i].host;
    }
    return count == LARGE_NETWORK_HOSTS;
}

int roles_read_replication(const struct intent *intent, const struct json_field *field,
                           struct intent_network *network)
{
    static const char *const words[] = {"auto", "sender", "service_nodes", NULL};
    struct json_field replication = field_member(field, "replication");
    uint32_t choice = REPLICATION_AUTO;

    if (replication.value &&
        field_read_word(&replication, words, "auto, sender or service_nodes", &choice))
        return -EINVAL;
    if (choice == REPLICATION_SERVICE_NODES && !intent->service_node_count)
        return REFUSE(&replication, "the intent lists no \"service_nodes\"");
    network->uses_service_nodes =
        choice == REPLICATION_SERVICE_NODES ||
        (choice == REPLICATION_AUTO && intent->service_node_count && is_large(network));
    return 0;
}

int roles_read_gateways(struct intent *intent, const struct json_field *field,
                        const struct intent_host **gateway, const struct intent_host **standby)
{
    struct json_field first = field_member(field, "gateway");
    struct json_field second = field_member(field, "standby");

    *standby = NULL;
    if (read_daemon(intent, &first, gateway) ||
        (second.value && read_daemon(intent, &second, standby)))
        return -EINVAL;
    return *standby == *gateway ? REFUSE(&second, "give another host than the gateway") : 0;
}

int roles_read_groups(const struct json_field *field, struct intent_endpoint *endpoint)
{
    struct json_field groups = field_member(field, "groups");
    union ibv_gid addresses[MAX_GROUPS];

    if (field_require_array(&groups, MAX_GROUPS))
        return -EINVAL;
    for (size_t i = 0; i < json_array_size(groups.value); i++) {
        struct json_field group = field_element(&groups, i);
        const char *text = json_string_value(group.value);

        if (!text || !ip_parse(text, &addresses[i]) || !gid_is_multicast(&addresses[i]) ||
            gid_is_ipv4(&addresses[i]) != gid_is_ipv4(&endpoint->address))
            return REFUSE(&group, "give an IPv%d multicast address",
                          gid_is_ipv4(&endpoint->address) ? 4 : 6);
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (gid_equals(&addresses[earlier], &addresses[i]))
                return REFUSE(&group, "the list has that group already");
        }
    }
    endpoint->groups = groups.value;
    return 0;
}
