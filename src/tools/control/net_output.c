#include "tools/control/net_output.h"

#include <stdio.h>
#include <string.h>

#include "tools/common/columns.h"
#include "tools/common/json_fields.h"
#include "tools/common/json_output.h"

int net_print_answer(json_t *answer, bool as_json, int (*print)(const json_t *answer),
                     const struct reason *reason)
{
    if (!answer) {
        log_line("%s", reason->text);
        return 1;
    }
    if (as_json)
        return json_output_print(answer) != 0;

    int error = print(answer);
    json_decref(answer);
    return error != 0;
}

static json_t *find_role(const json_t *shown, const char *list, const json_t *subject)
{
    return json_object_get(json_object_get(json_object_get(shown, "roles"), list),
                           text_at_or(subject, "name", ""));
}

/* Prints nothing unless the peer or the router has a standby, and this host carries it. */
static void print_gateways(const json_t *shown, const char *list, const json_t *subject)
{
    const json_t *pair = find_role(shown, list, subject);
    const char *active = text_at_or(pair, "active", ""), *name;
    json_t *states = json_object_get(pair, "states"), *state;

    json_object_foreach (states, name, state) {
        if (strcmp(name, active) != 0)
            printf("  gateway of %s: host %s is active and %s, and host %s is %s\n",
                   text_at_or(subject, "name", ""), active, text_at_or(states, active, ""), name,
                   json_string_value(state));
    }
}

static void print_service_nodes(const json_t *shown)
{
    const json_t *states = json_object_get(json_object_get(shown, "roles"), "service_nodes");
    const json_t *nodes = json_object_get(json_object_get(shown, "intent"), "service_nodes"), *node;
    size_t i;

    json_array_foreach (nodes, i, node)
        printf("%s%s is %s%s", i ? ", " : "service nodes: ", json_string_value(node),
               text_at_or(states, json_string_value(node), "not used by this host"),
               i + 1 == json_array_size(nodes) ? "\n" : "");
}

static void add_endpoint(struct columns *columns, const json_t *shown, const json_t *endpoint)
{
    const char *gateway = text_at_or(find_role(shown, "peers", endpoint), "active",
                                     text_at(endpoint, "gateway")),
               *host = text_at_or(endpoint, "host", gateway);
    const json_t *hosts = json_object_get(json_object_get(shown, "intent"), "hosts");
    bool is_here = strcmp(host, text_at_or(shown, "host", "")) == 0;

    columns_add(columns, "  %s\t%s\t%s\t%s\t%s%s%s", text_at_or(endpoint, "name", ""),
                text_at_or(endpoint, "address", ""), text_at_or(endpoint, "account", "-"), host,
                gateway ? "behind a gateway " : "", is_here ? "here" : text_at_or(hosts, host, ""),
                bool_at(endpoint, "exposed") ? ", exposed" : "");
}

static void print_rules(const json_t *holder)
{
    json_t *rule;
    size_t i;

    json_array_foreach (json_object_get(holder, "rules"), i, rule) {
        printf("  rule %zu: ", i + 1);
        json_dumpf(rule, stdout, 0);
        putchar('\n');
    }
    printf("  default: %s\n", text_at_or(holder, "default", "allow"));
}

static int print_network(const json_t *shown, const json_t *network)
{
    struct columns columns = {.alignment = "lllll"};
    json_t *each;
    size_t i;

    printf("\nnetwork %s: id %lld%s%s\n", text_at_or(network, "name", ""),
           integer_at(network, "id"), text_at(network, "owner") ? ", owner " : "",
           text_at_or(network, "owner", ""));
    columns_add(&columns, "  ENDPOINT\tADDRESS\tACCOUNT\tHOST\tLOCATION");
    json_array_foreach (json_object_get(network, "endpoints"), i, each)
        add_endpoint(&columns, shown, each);

    int error = columns_print(&columns);
    const char *node = json_string_value(find_role(shown, "replication", network));

    json_array_foreach (json_object_get(network, "endpoints"), i, each)
        print_gateways(shown, "peers", each);
    if (node)
        printf("  broadcast and multicast: replicated by %s%s\n",
               *node ? "service node " : "the sender, because no service node is up", node);
    print_rules(network);
    return error;
}

static void print_router(const json_t *shown, const json_t *router)
{
    const json_t *uplink = json_object_get(router, "uplink"), *each;
    size_t i;

    printf("\nrouter %s%s%s\n", text_at_or(router, "name", ""),
           text_at(router, "owner") ? ": owner " : "", text_at_or(router, "owner", ""));
    json_array_foreach (json_object_get(router, "ports"), i, each)
        printf("  port: %s in network %s\n", text_at_or(each, "address", ""),
               text_at_or(each, "network", ""));
    json_array_foreach (json_object_get(router, "routes"), i, each)
        printf("  route %zu: %s via %s\n", i + 1, text_at_or(each, "to", ""),
               text_at_or(each, "via", ""));
    if (uplink)
        printf("  uplink: %s%s%s on gateway %s%s%s\n", text_at_or(uplink, "address", ""),
               text_at(uplink, "via") ? " via " : "", text_at_or(uplink, "via", ""),
               text_at_or(uplink, "gateway", ""), text_at(uplink, "standby") ? ", standby " : "",
               text_at_or(uplink, "standby", ""));
    print_gateways(shown, "uplinks", router);
    if (bool_at(router, "partial"))
        printf("  the rest is not shown, because the router joins another account's network\n");
    else
        print_rules(router);
}

int net_print_intent(const json_t *shown)
{
    const json_t *intent = json_object_get(shown, "intent");
    const char *host = text_at_or(shown, "host", ""), *name;
    json_t *each;
    size_t i;
    int error = 0;

    if (!integer_at(shown, "revision"))
        printf("no intent has been applied; see 'fairverbs net apply --help'\n");
    else
        printf("revision %lld; %s%s\n", integer_at(shown, "revision"),
               *host ? "this is host " : "it has no host at this daemon's --address", host);
    if (bool_at(intent, "partial"))
        printf("partial: without etcd, this host knows only the networks that it carries\n");
    if (*text_at_or(shown, "problem", ""))
        printf("problem: %s\n", text_at_or(shown, "problem", ""));
    print_service_nodes(shown);
    json_object_foreach (json_object_get(intent, "accounts"), name, each) {
        printf("account %s: ", name);
        json_dumpf(each, stdout, 0);
        putchar('\n');
    }
    json_array_foreach (json_object_get(intent, "networks"), i, each)
        error = error ? error : print_network(shown, each);
    json_array_foreach (json_object_get(intent, "routers"), i, each)
        print_router(shown, each);
    return error;
}

int net_print_cluster(const json_t *cluster)
{
    struct columns columns = {.alignment = "llrl"};
    json_t *host;
    size_t i;

    printf("the intent is at revision %lld\n", integer_at(cluster, "revision"));
    columns_add(&columns, "HOST\tADDRESS\tREVISION\tSTATE");
    json_array_foreach (json_object_get(cluster, "hosts"), i, host) {
        const char *name = text_at_or(host, "host", "-"),
                   *address = text_at_or(host, "address", "-");
        json_int_t revision = integer_at(host, "revision");

        if (!json_is_integer(json_object_get(host, "revision")))
            columns_add(&columns, "%s\t%s\t-\tsilent", name, address);
        else
            columns_add(
                &columns, "%s\t%s\t%lld\t%s", name, address, revision,
                text_at_or(host, "problem",
                           revision == integer_at(cluster, "revision") ? "current" : "behind"));
    }
    return columns_print(&columns);
}
