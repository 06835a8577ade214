#include "host/net/trace.h"

#include <stdlib.h>

#include "host/net/field.h"
#include "params/network.h"

struct net_trace {
    const struct intent *intent;
    const struct intent_endpoint *from, *to;
    const char *target; /* The destination as the user wrote it. */
    struct net_query query;
    uint32_t operation;
    json_t *steps;
};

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
    trace->from = intent_find_endpoint(trace->intent, json_string_value(from.value));
    trace->to = intent_find_endpoint(trace->intent, trace->target);
    if (trace->from && (trace->to || ip_parse(trace->target, &trace->query.to)))
        return 0;
    return reason_set(root->reason, -EINVAL,
                      "there is no endpoint '%.100s'; see 'fairverbs net show'",
                      json_string_value((trace->from ? &to : &from)->value));
}

static bool find_destination(struct net_trace *trace)
{
    const struct intent_network *network = trace->from->network;

    for (uint32_t i = 0; !trace->to && i < network->endpoint_count; i++) {
        if (gid_equals(&network->endpoints[i].address, &trace->query.to))
            trace->to = &network->endpoints[i];
    }
    if (!trace->to) {
        add_step(trace, "destination",
                 json_sprintf("no endpoint of %s has %s", network->name, trace->target));
        return false;
    }
    add_step(
        trace, "destination",
        json_sprintf("%s is %s in network %s%s", trace->to->name,
                     ip_format(&trace->to->address).text, trace->to->network->name,
                     trace->to->network == network ? "" : ", and nothing passes between networks"));
    return trace->to->network == network;
}

static bool run_rules(struct net_trace *trace)
{
    const struct intent_network *network = trace->from->network;
    const struct flows *flows = &network->flows;

    trace->query.from = trace->from->address;
    trace->query.to = trace->to->address;

    uint32_t index = flows_match(flows, &trace->query, trace->operation);
    const char *transport = net_transport_name(trace->query.transport);
    const char *operation = net_operation_names[trace->operation];
    if (index == flows->rule_count) {
        add_step(trace, "rules",
                 json_sprintf("none of %u matches %s %s, and the default is to %s", index,
                              transport, operation, flows->allows_by_default ? "allow" : "deny"));
        return flows->allows_by_default;
    }

    const json_t *source = intent_find_network(trace->intent->document, network->name);
    char *rule = json_dumps(json_array_get(json_object_get(source, "rules"), index), 0);
    add_step(trace, "rules",
             json_sprintf("rule %u is the first to match %s %s: %s", index + 1, transport,
                          operation, rule ? rule : "?"));
    free(rule);
    return flows->rules[index].allows;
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
    return inner->is_exposed;
}

static bool trace_path(struct net_trace *trace)
{
    const struct intent_endpoint *from = trace->from;

    add_step(trace, "source",
             json_sprintf("%s is %s in network %s (id %u), %s host %s", from->name,
                          ip_format(&from->address).text, from->network->name, from->network->id,
                          from->is_physical ? "behind" : "on", from->host->name));
    if (!find_destination(trace) || !cross_gateway(trace, from, trace->to) || !run_rules(trace))
        return false;

    const struct intent_host *host = trace->to->host;
    add_step(trace, "location",
             host == from->host
                 ? json_sprintf("host %s has both, so nothing crosses to another", host->name)
                 : json_sprintf("VXLAN with VNI %u to host %s at %s, UDP port %u",
                                from->network->id, host->name, ip_format(&host->address).text,
                                trace->intent->vxlan_port));
    return cross_gateway(trace, trace->to, from);
}

json_t *trace_explain(const struct intent *intent, json_t *request, struct reason *reason)
{
    struct net_trace trace = {.intent = intent, .operation = NET_SEND};

    if (read_request(&trace, &(struct json_field){.value = request, .reason = reason}))
        return NULL;
    trace.steps = json_array();

    bool passes = trace_path(&trace);
    return json_pack("{s:o, s:s}", "steps", trace.steps, "verdict", passes ? "allow" : "deny");
}
