/* The plan of the kernel's datapath, against the lookups that the daemon's own datapath uses. */
#include <stdlib.h>

#include "host/net/kernel_plan.h"
#include "host/net/route.h"
#include "params/network.h"
#include "unit/unit.h"

#define LAST_RULE_PORT 12

struct planned {
    struct net_table *table;
    json_t *plan, *endpoint; /* Of the endpoint x, on host a. */
};

static union ibv_gid ip(const char *text)
{
    union ibv_gid address;

    assert_true(ip_parse(text, &address));
    return address;
}

static json_t *parse(const char *quoted)
{
    char *text = strdup(quoted);

    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_t *value = json_loads(text, 0, NULL);
    free(text);
    assert_non_null(value);
    return value;
}

/* The helpers of hosts a and b run. Host c is listed too, and host d is not. */
static json_t *make_intent(void)
{
    return parse(
        "{'version': 1, 'kernel_hosts': ['a', 'b', 'c'], 'hosts': "
        "{'a': '192.0.2.1', 'b': '192.0.2.2', 'c': '192.0.2.3', 'd': '192.0.2.4'}, 'networks': ["
        "{'name': 'red', 'id': 1, 'endpoints': ["
        "{'name': 'x', 'host': 'a', 'address': '10.0.0.1', 'account': 'ann'},"
        "{'name': 'near', 'host': 'a', 'address': '10.0.0.2', 'account': 'ann'},"
        "{'name': 'stopped', 'host': 'c', 'address': '10.0.0.3', 'account': 'ann'},"
        "{'name': 'unlisted', 'host': 'd', 'address': '10.0.0.4', 'account': 'ann'},"
        "{'name': 'physical', 'gateway': 'b', 'address': '10.0.0.5'}]},"
        "{'name': 'store', 'id': 2, 'endpoints': ["
        "{'name': 'y', 'host': 'b', 'address': '10.0.1.1', 'account': 'ann'}]},"
        "{'name': 'blue', 'id': 3, 'endpoints': ["
        "{'name': 'blue-a', 'host': 'a', 'address': '10.0.1.1', 'account': 'bob'},"
        "{'name': 'blue-b', 'host': 'b', 'address': '10.0.0.9', 'account': 'bob'}]}],"
        "'routers': [{'name': 'r', 'ports': [{'network': 'red', 'address': '10.0.0.254/24'},"
        "{'network': 'store', 'address': '10.0.1.254/24'}]}]}");
}

static struct planned make_plan(json_t *document, const char *host)
{
    json_t *switches = parse("{'192.0.2.1': 'mac-a', '192.0.2.2': 'mac-b'}");
    union ibv_gid address = ip(host);
    struct reason reason = {""};
    struct intent intent;

    intent_compile(document, &intent, &reason);
    assert_string_equal(reason.text, "");

    struct planned planned = {net_table_build(&intent, &address, 1), .endpoint = json_object()};
    const struct local_endpoint *local = net_find_endpoint(planned.table, "x");
    planned.plan = kernel_plan_create(planned.table);
    if (local)
        assert_int_equal(kernel_plan_fill_endpoint(planned.plan, planned.endpoint, planned.table,
                                                   local, switches),
                         0);
    intent_free(&intent);
    json_decref(switches);
    json_decref(document);
    return planned;
}

static void release(struct planned planned)
{
    net_table_free(planned.table);
    json_decref(planned.plan);
    json_decref(planned.endpoint);
}

static void expect_json(const json_t *value, const char *quoted)
{
    json_t *expected = parse(quoted);

    assert_true(json_equal(value, expected));
    json_decref(expected);
}

TEST(peers_are_the_reachable_endpoints_of_running_switches)
{
    struct planned planned = make_plan(make_intent(), "192.0.2.1");

    expect_json(json_object_get(planned.endpoint, "peers"),
                "{'10.0.0.2': {'vni': 1, 'mac': 'mac-a', 'hops': 0, 'policy': 0},"
                "'10.0.1.1': {'vni': 2, 'mac': 'mac-b', 'hops': 1, 'policy': 0}}");
    expect_json(planned.plan,
                "{'underlay': {'host': '192.0.2.1', 'port': 289, "
                "'hosts': ['192.0.2.1', '192.0.2.2', '192.0.2.3']}, 'endpoints': {},"
                "'networks': {'1': {'mac-a': '192.0.2.1'}, '2': {'mac-b': '192.0.2.2'}}}");
    release(planned);

    planned = make_plan(make_intent(), "192.0.2.4");
    expect_json(planned.plan, "{}");
    release(planned);
}

static json_t *draw_rules(unsigned *seed)
{
    static const char *const protocols[] = {"tcp", "udp", "icmp", "ud", NULL};
    static const char *const subnets[] = {"10.0.0.0/24", "10.0.1.1", NULL, NULL};
    json_t *rules = json_array();

    for (int count = rand_r(seed) % 6; count--;) {
        const char *protocol = protocols[rand_r(seed) % ARRAY_SIZE(protocols)];
        const char *action = rand_r(seed) % 2 ? "allow" : "deny";
        const char *from = subnets[rand_r(seed) % ARRAY_SIZE(subnets)];
        int first = 1 + rand_r(seed) % LAST_RULE_PORT;
        int last = rand_r(seed) % 4 ? first + rand_r(seed) % 3 : UINT16_MAX;
        bool has_port = protocol != protocols[2] && rand_r(seed) % 4;

        json_array_append_new(rules,
                              json_pack("{s:s, s:s*, s:s*, s:o*}", "action", action, "protocol",
                                        protocol, "from", from, "port",
                                        has_port ? json_sprintf("%d-%d", first, last) : NULL));
    }
    return rules;
}

static bool has_port(const json_t *ranges, json_int_t port)
{
    json_t *range;
    size_t i;

    json_array_foreach (ranges, i, range) {
        if (port >= json_integer_value(json_array_get(range, 0)) &&
            port <= json_integer_value(json_array_get(range, 1)))
            return true;
    }
    return false;
}

static void expect_same_verdicts(const json_t *requests, const struct net_table *table,
                                 uint32_t network, union ibv_gid from, union ibv_gid to)
{
    bool allows_all = true;
    struct net_path path;

    assert_true(net_path_from_endpoint(table, network, &from, &to, &path));
    for (enum net_transport kind = NET_TCP; kind < NET_TRANSPORTS; kind++) {
        const json_t *planned =
            json_object_get(requests, kind == NET_OTHER_IP ? "other" : net_transport_name(kind));

        for (int port = -1; port < LAST_RULE_PORT + 5; port++) {
            struct net_query query = {from, to, kind, .port = kind < NET_ICMP ? port : 0};
            bool is_allowed = net_path_allowed(&path, &query);

            assert_int_equal(json_is_true(planned) || has_port(planned, query.port), is_allowed);
            allows_all &= is_allowed;
        }
    }
    assert_int_equal(json_is_true(json_object_get(requests, "all")), allows_all);
}

TEST(ports_agree_with_the_rules_of_every_stage)
{
    for (unsigned round = 0, seed = 1; round < 500; round++) {
        json_t *document = make_intent(), *networks = json_object_get(document, "networks");
        json_t *stages[] = {json_array_get(networks, 0), json_array_get(networks, 1),
                            json_array_get(json_object_get(document, "routers"), 0)};

        for (size_t i = 0; i < ARRAY_SIZE(stages); i++) {
            json_object_set_new(stages[i], "rules", draw_rules(&seed));
            json_object_set_new(stages[i], "default",
                                json_string(rand_r(&seed) % 4 ? "allow" : "deny"));
        }

        struct planned planned = make_plan(document, "192.0.2.1");
        const json_t *peer =
            json_object_get(json_object_get(planned.endpoint, "peers"), "10.0.1.1");
        const json_t *policy = json_array_get(json_object_get(planned.endpoint, "policies"),
                                              json_integer_value(json_object_get(peer, "policy")));
        expect_same_verdicts(json_object_get(policy, "out"), planned.table, 1, ip("10.0.0.1"),
                             ip("10.0.1.1"));
        expect_same_verdicts(json_object_get(policy, "in"), planned.table, 2, ip("10.0.1.1"),
                             ip("10.0.0.1"));
        release(planned);
    }
}

TEST(pair_with_too_many_rules_in_either_direction_stays_with_the_daemons)
{
    for (int count = KERNEL_PLAN_MAX_RULES; count <= KERNEL_PLAN_MAX_RULES + 1; count++) {
        json_t *document = make_intent(), *rules = json_array();

        for (int i = 0; i < count; i++)
            json_array_append_new(rules, json_pack("{s:s, s:s, s:s, s:i}", "action", "deny", "from",
                                                   "near", "protocol", "tcp", "port", 2 * i + 1));
        json_object_set_new(json_array_get(json_object_get(document, "networks"), 0), "rules",
                            rules);

        struct planned planned = make_plan(document, "192.0.2.1");
        const json_t *peers = json_object_get(planned.endpoint, "peers");
        assert_non_null(json_object_get(peers, "10.0.1.1"));
        assert_int_equal(!json_object_get(peers, "10.0.0.2"), count > KERNEL_PLAN_MAX_RULES);
        release(planned);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(peers_are_the_reachable_endpoints_of_running_switches),
        cmocka_unit_test(ports_agree_with_the_rules_of_every_stage),
        cmocka_unit_test(pair_with_too_many_rules_in_either_direction_stays_with_the_daemons),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
