#include "host/net/rules.h"

#include <stdlib.h>

#include "base/units.h"
#include "params/network.h"

static int read_action(const struct json_field *field, bool *allows)
{
    uint32_t index = 0;
    int error =
        field_read_word(field, (const char *[]){"deny", "allow", NULL}, "allow or deny", &index);

    *allows = index;
    return error;
}

/* Reads one word, or an array of words, as a set. A missing field is the set of all words. */
static int read_set(const struct json_field *field, const char *const *words, const char *expected,
                    uint8_t *set)
{
    *set = field->value ? 0 : UINT8_MAX;
    for (size_t i = 0; field->value && i < max_u64(json_array_size(field->value), 1); i++) {
        struct json_field word = json_array_size(field->value) ? field_element(field, i) : *field;
        uint32_t index;

        if (field_read_word(&word, words, expected, &index))
            return -EINVAL;
        *set |= 1U << index;
    }
    return 0;
}

static bool is_in_scope(const struct rule_scope *scope, const struct intent_endpoint *endpoint)
{
    for (uint32_t i = 0; scope->router && i < scope->router->port_count; i++) {
        if (scope->router->ports[i].network == endpoint->network)
            return true;
    }
    return endpoint->network == scope->network;
}

static int read_address_match(const struct json_field *field, const struct rule_scope *scope,
                              bool *is_given, struct subnet *subnet)
{
    const char *text = json_string_value(field->value);
    const struct intent_endpoint *endpoint =
        text ? intent_find_endpoint(scope->intent, text) : NULL;

    *is_given = field->value;
    if (endpoint && is_in_scope(scope, endpoint))
        *subnet = (struct subnet){endpoint->address, 8 * sizeof(endpoint->address)};
    else if (field->value && !(text && subnet_parse(text, subnet)))
        return REFUSE(field, "give an endpoint of %s, an address or a subnet",
                      scope->router ? "this router's networks" : "this network");
    return 0;
}

static int read_ports(const struct json_field *field, struct net_rule *rule)
{
    const char *rest = json_string_value(field->value);
    uint64_t first = json_integer_value(field->value), last = first;

    if (!field->value)
        return 0;
    if ((rest && (units_parse_range(&rest, UINT16_MAX, &first, &last) || rest)) || !first ||
        last > UINT16_MAX)
        return REFUSE(field, "give a port from 1 to 65535, or a range such as \"7000-7099\"");
    rule->first_port = first;
    rule->last_port = last;
    return 0;
}

/* Reads the keys that describe RDMA. A rule with any of those keys matches no IP traffic. */
static int read_rdma_traffic(const struct json_field *field, struct net_rule *rule)
{
    struct json_field transport = field_member(field, "transport"),
                      operation = field_member(field, "operation");

    if (read_set(&transport, net_transport_names, "rc, uc or ud", &rule->transports) ||
        read_set(&operation, net_operation_names, "send, write, read or atomic", &rule->operations))
        return -EINVAL;
    if (operation.value || rule->first_port)
        rule->transports &= NET_RDMA_TRANSPORTS;
    if (rule->first_port)
        rule->transports &= ~(1U << NET_UD);
    return 0;
}

static int read_protocol(const struct json_field *field, struct net_rule *rule)
{
    struct json_field protocol = field_member(field, "protocol"),
                      port = field_member(field, "port");

    if (json_object_get(field->value, "transport") || json_object_get(field->value, "operation"))
        return REFUSE(&protocol,
                      "a rule with a protocol has no transport or operation; write two rules");
    if (read_set(&protocol, net_protocol_names, "tcp, udp, icmp or ud", &rule->transports))
        return -EINVAL;
    rule->transports <<= NET_UD;
    rule->operations = 1U << NET_SEND;
    if (rule->first_port && rule->transports >> NET_ICMP & 1)
        return REFUSE(&port, "icmp has no ports; give icmp a rule of its own");
    return 0;
}

static int read_rule(const struct json_field *field, const struct rule_scope *scope,
                     struct net_rule *rule)
{
    static const char *const keys[] = {"action",    "from",     "to",   "transport",
                                       "operation", "protocol", "port", NULL};
    struct json_field action = field_member(field, "action"), port = field_member(field, "port");
    struct json_field from = field_member(field, "from"), to = field_member(field, "to");

    if (field_require_object(field, keys) || read_action(&action, &rule->allows) ||
        read_address_match(&from, scope, &rule->has_from, &rule->from) ||
        read_address_match(&to, scope, &rule->has_to, &rule->to) || read_ports(&port, rule))
        return -EINVAL;
    rule->has_protocol = json_object_get(field->value, "protocol");
    return rule->has_protocol ? read_protocol(field, rule) : read_rdma_traffic(field, rule);
}

int rules_compile(const struct json_field *field, const struct rule_scope *scope,
                  struct flows *flows)
{
    struct json_field rules = field_member(field, "rules"),
                      fallback = field_member(field, "default");

    flows->allows_by_default = true;
    if ((fallback.value && read_action(&fallback, &flows->allows_by_default)) ||
        field_require_array(&rules, NET_MAX_RULES))
        return -EINVAL;
    flows->rule_count = json_array_size(rules.value);
    if (!(flows->rules = calloc(flows->rule_count + 1, sizeof(*flows->rules))))
        return reason_set(field->reason, -ENOMEM, "out of memory");
    for (uint32_t i = 0; i < flows->rule_count; i++) {
        struct json_field rule = field_element(&rules, i);

        if (read_rule(&rule, scope, &flows->rules[i]))
            return -EINVAL;
    }
    return 0;
}
