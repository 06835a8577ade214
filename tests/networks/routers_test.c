/* Logical routers without I/O: faults of the intent, longest matches, and paths. */
#include <stdlib.h>

#include "host/net/route.h"
#include "params/network.h"
#include "unit/unit.h"

#define RED "{'network': 'red', 'address': '10.1.0.254/24'}"
#define BLUE "{'network': 'blue', 'address': '10.2.0.254/24'}"
#define LINK(host) "{'network': 'link', 'address': '10.9.0." #host "/24'}"
#define ROUTE(to, host) "{'to': '" to "', 'via': '10.9.0." #host "'}"
#define UPLINK "'uplink': {'gateway': 'c', 'address': '192.0.2.50/24'}"

enum {
    RED_ID = 1,
    BLUE_ID,
    TWIN_ID,
};

static union ibv_gid ip(const char *text)
{
    union ibv_gid address;

    assert_true(ip_parse(text, &address));
    return address;
}

/* The network twin has the same addresses as red. Returns the cause of a refusal, or "". */
static struct reason compile(const char *routers, struct intent *intent)
{
    struct reason reason = {""};
    char *text;

    assert_true(
        asprintf(&text,
                 "{'version': 1, 'hosts': {'a': '192.0.2.1', 'b': '192.0.2.2', 'c': '192.0.2.3', "
                 "'p': '192.0.2.4'}, 'networks': [{'name': 'red', 'id': 1, 'endpoints': ["
                 "{'name': 'x', 'host': 'a', 'address': '10.1.0.1', 'account': 'ann'},"
                 "{'name': 'plain', 'host': 'p', 'address': '10.1.0.2'}]},"
                 "{'name': 'blue', 'id': 2, 'endpoints': ["
                 "{'name': 'y', 'host': 'b', 'address': '10.2.0.1', 'account': 'ann'}]},"
                 "{'name': 'twin', 'id': 3, 'endpoints': ["
                 "{'name': 'z', 'host': 'a', 'address': '10.1.0.1', 'account': 'bob'}]},"
                 "{'name': 'link', 'id': 4}, {'name': 'six', 'id': 5}], 'routers': [%s]}",
                 routers) > 0);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_t *document = intent_load(text, strlen(text), &reason);
    assert_non_null(document);
    intent_compile(document, intent, &reason);
    json_decref(document);
    free(text);
    return reason;
}

static struct net_table *table_of(const char *routers, const char *host)
{
    union ibv_gid address = ip(host);
    struct intent intent;

    assert_string_equal(compile(routers, &intent).text, "");

    struct net_table *table = net_table_build(&intent, &address, 1);
    intent_free(&intent);
    return table;
}

static void expect_fault(const char *routers, const char *start)
{
    struct intent intent;
    struct reason reason = compile(routers, &intent);

    intent_free(&intent);
    reason.text[strlen(start)] = '\0';
    assert_string_equal(reason.text, start);
}

TEST(faulty_port_is_refused_with_its_place)
{
    static const char *const faults[][2] = {
        {"{'network': 'pink', 'address': '10.2.0.254/24'}", "network: there is no network 'pink'"},
        {"{'network': 'red', 'address': '10.3.0.1/24'}", "network: the router has a port in 'red'"},
        {"{'network': 'twin', 'address': '10.1.0.253/24'}", "address: 10.1.0.0/24 overlaps"},
        {"{'network': 'blue', 'address': '10.2.0.254/8'}", "address: 10.0.0.0/8 overlaps"},
        {"{'network': 'link', 'address': '10.1.0.129/25'}", "address: 10.1.0.128/25 overlaps"},
        {"{'network': 'blue', 'address': '10.2.0.254'}",
         "address: give an address with the length"},
        {"{'network': 'blue', 'address': '::ffff:10.2.0.9/24'}", "address: give an address with"},
        {"{'network': 'blue', 'address': '10.2.0.0/24'}", "address: that is the subnet's own"},
        {"{'network': 'blue', 'address': '10.2.0.1/24'}", "address: 'y' has that already"},
        {"{'network': 'blue', 'address': '10.3.0.1/24'}", "address: endpoint 'y' has 10.2.0.1"},
        {"{'network': 'blue', 'address': 'fd00::1/64'}", "address: endpoint 'y' has 10.2.0.1"},
        {"{'network': 'link', 'address': '127.0.0.1/8'}", "address: give a unicast address"},
    };
    char router[256], message[256];

    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        snprintf(router, sizeof(router), "{'name': 'r', 'ports': [" RED ", %s]}", faults[i][0]);
        snprintf(message, sizeof(message), "routers[0].ports[1].%s", faults[i][1]);
        expect_fault(router, message);
    }
}

TEST(faulty_route_is_refused_with_its_place)
{
    static const char *const faults[][2] = {
        {ROUTE("10.5.0.1/16", 2), "to: the address has bits beyond its prefix"},
        {ROUTE("10.1.0.128/25", 2), "to: 10.1.0.128/25 overlaps 10.1.0.0/24"},
        {ROUTE("10.4.0.0/16", 2), "to: the router has a route to that subnet already"},
        {ROUTE("0.0.0.0/0", 2), "to: the router's uplink is its default route"},
        {ROUTE("10.5.0.0/16", 7), "via: give the address of another router's port"},
        {ROUTE("10.5.0.0/16", 1), "via: that is the router's own port"},
        {ROUTE("fd00::/64", 2), "via: give an IPv6 address"},
    };
    char routers[512], message[256];

    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        snprintf(routers, sizeof(routers),
                 "{'name': 'r', 'ports': [%s, %s], %s, 'routes': [%s, %s]}, {'name': 's', 'ports': "
                 "[%s]}",
                 RED, LINK(1), UPLINK, ROUTE("10.4.0.0/16", 2), faults[i][0], LINK(2));
        snprintf(message, sizeof(message), "routers[0].routes[1].%s", faults[i][1]);
        expect_fault(routers, message);
    }
}

TEST(what_is_ambiguous_between_routers_is_refused)
{
    expect_fault("{'name': 'r'}, {'name': 'r'}", "routers[1].name: another router");
    expect_fault("{'name': 'r', 'ports': [" LINK(1) "]}, {'name': 's', 'ports': [" LINK(1) "]}",
                 "routers[1].ports[0].address: 'r' has that already");
    expect_fault("{'name': 'r', 'ports': [" RED "]},"
                 "{'name': 's', 'ports': [{'network': 'red', 'address': '10.1.0.9/16'}]}",
                 "routers[1].ports[0].address: another router gives 'red' the subnet 10.1.0.0/24");
    expect_fault("{'name': 'r', 'ports': [" RED ", {'network': 'blue', 'address': '10.2.0.9/24'}]},"
                 "{'name': 's', 'ports': [{'network': 'twin', 'address': '10.1.0.9/24'}, " BLUE
                 "]}",
                 "routers[1].ports[0].address: router 'r' leads from 'blue' to 10.1.0.0/24 too");
    expect_fault("{'name': 'r', " UPLINK "}, {'name': 's', " UPLINK "}",
                 "routers[1].uplink.address: 'r' has that already");
    expect_fault("{'name': 'r', 'uplink': {'gateway': 'c', 'address': '192.0.2.1/24'}}",
                 "routers[0].uplink.address: 'a' has that already");
    expect_fault("{'name': 'r', 'ports': [" RED "], 'rules': [{'action': 'deny', 'to': 'y'}]}",
                 "routers[0].rules[0].to: give an endpoint of this router's networks");
}

TEST(path_may_cross_sixteen_routers_and_no_more)
{
    for (int count = NET_MAX_HOPS; count <= NET_MAX_HOPS + 1; count++) {
        char routers[4096], *end = routers;
        struct intent intent;

        for (int i = 1; i < count; i++)
            end +=
                sprintf(end,
                        "{'name': 'r%d', 'ports': [{'network': 'link', 'address': '10.9.0.%d/24'}],"
                        "'routes': [{'to': '10.2.0.0/24', 'via': '10.9.0.%d'}]},",
                        i, i, i + 1 < count ? i + 1 : 99);
        sprintf(end, "{'name': 'last', 'ports': [%s, %s]}", LINK(99), BLUE);
        assert_int_equal(strstr(compile(routers, &intent).text, "more than 16 routers") != NULL,
                         count > NET_MAX_HOPS);
        intent_free(&intent);
    }
}

#define MESH_ROUTERS 4
#define MESH_BITS 4 /* The routes divide 10.5.0.0/28. */
#define MESH_PREFIXES (2 << MESH_BITS)

/* For each router, the next router for each node of a binary tree of prefixes, or zero. */
struct mesh {
    int next[MESH_ROUTERS + 1][MESH_PREFIXES];
};

static int mesh_next(const struct mesh *mesh, int router, int address)
{
    int node = (1 << MESH_BITS) + address;

    while (node && !mesh->next[router][node])
        node /= 2;
    return mesh->next[router][node];
}

static bool mesh_has_loop(const struct mesh *mesh)
{
    for (int start = 0; start < MESH_ROUTERS << MESH_BITS; start++) {
        int router = 1 + (start >> MESH_BITS);

        for (int hop = 0; router && hop < MESH_ROUTERS; hop++)
            router = mesh_next(mesh, router, start % (1 << MESH_BITS));
        if (router)
            return true;
    }
    return false;
}

static char *mesh_write_router(struct mesh *mesh, int router, unsigned *seed, char *end)
{
    end += sprintf(end,
                   "{'name': 'r%d', 'ports': [{'network': 'link', 'address': '10.9.0.%d/24'}], "
                   "'routes': [ ",
                   router, router);
    for (int node = 1; node < MESH_PREFIXES; node++) {
        int depth = 31 - __builtin_clz(node), next = 1 + rand_r(seed) % MESH_ROUTERS;

        if (next == router || rand_r(seed) % 8)
            continue;
        mesh->next[router][node] = next;
        end += sprintf(end, "{'to': '10.5.0.%d/%d', 'via': '10.9.0.%d'},",
                       (node - (1 << depth)) << (MESH_BITS - depth), 32 - MESH_BITS + depth, next);
    }
    return stpcpy(end - 1, router < MESH_ROUTERS ? "]}," : "]}");
}

TEST(loops_and_longest_matches_agree_with_trying_every_address)
{
    unsigned seed = 1, loops = 0, rounds = 400;

    for (unsigned round = 0; round < rounds; round++) {
        char routers[8192], *end = routers;
        struct mesh mesh = {0};
        struct intent intent;

        for (int router = 1; router <= MESH_ROUTERS; router++)
            end = mesh_write_router(&mesh, router, &seed, end);

        struct reason reason = compile(routers, &intent);
        assert_int_equal(strstr(reason.text, "route loop") != NULL, mesh_has_loop(&mesh));
        loops += mesh_has_loop(&mesh);
        for (int i = 0; i < MESH_ROUTERS << MESH_BITS; i++) {
            union ibv_gid address = ip("10.5.0.0");

            address.raw[15] = i % (1 << MESH_BITS);

            const struct net_route *route =
                net_router_lookup(&intent.routers[i >> MESH_BITS].logical, &address);
            assert_int_equal(route ? route->via.raw[15] : 0,
                             mesh_next(&mesh, 1 + (i >> MESH_BITS), address.raw[15]));
        }
        intent_free(&intent);
    }
    assert_in_range(loops, rounds / 10, rounds - rounds / 10);
}

TEST(default_route_of_one_family_makes_no_loop_with_the_other)
{
    struct net_table *table = table_of(
        "{'name': 'r', 'ports': [" RED ", " LINK(
            1) ", {'network': 'six', 'address': 'fd00::1/64'}],"
               "'routes': [{'to': '::/0', 'via': 'fd00::2'}]},"
               "{'name': 's', 'ports': [" LINK(2) ", {'network': 'six', 'address': 'fd00::2/64'}],"
                                                  "'routes': [" ROUTE("0.0.0.0/0", 1) "]}",
        "192.0.2.1");
    union ibv_gid x = ip("10.1.0.1"), outside = ip("203.0.113.1");
    struct net_path path;

    assert_false(net_path_from_endpoint(table, RED_ID, &x, &outside, &path));
    assert_int_equal(path.hop_count, 1);
    net_table_free(table);
}

/* Both red and twin have a route to blue, whose router leads back only to red. */
#define THREE_ROUTERS                                                                        \
    "{'name': 'r', 'ports': [" RED ", " LINK(1) "], 'routes': [" ROUTE(                      \
        "0.0.0.0/0", 2) "]},"                                                                \
                        "{'name': 's', 'ports': [" BLUE                                      \
                        ", " LINK(2) "], " UPLINK ", 'routes': [" ROUTE(                     \
                            "10.1.0.0/24", 1) "]},"                                          \
                                              "{'name': 't', 'ports': [{'network': 'twin', " \
                                              "'address': '10.1.0.254/24'}, " LINK(          \
                                                  3) "],"                                    \
                                                     "'routes': [" ROUTE("0.0.0.0/0", 2) "]}"

TEST(path_exists_only_if_the_route_back_leads_to_its_source)
{
    struct net_table *table = table_of(THREE_ROUTERS, "192.0.2.2");
    union ibv_gid x = ip("10.1.0.1"), y = ip("10.2.0.1"), plain = ip("10.1.0.2");
    struct net_path sent, received;

    assert_true(net_path_from_endpoint(table, RED_ID, &x, &y, &sent));
    assert_int_equal(sent.vni, BLUE_ID);
    assert_int_equal(sent.hop_count, 2);
    assert_true(net_path_received(table, BLUE_ID, &x, &y, &received));
    assert_ptr_equal(received.source, sent.source);
    assert_false(net_path_received(table, RED_ID, &x, &y, &received));
    assert_false(net_path_from_endpoint(table, TWIN_ID, &x, &y, &sent));
    assert_int_equal(sent.fault, NET_FAULT_NO_WAY_BACK);
    assert_false(net_path_received(table, TWIN_ID, &y, &x, &received));
    assert_false(net_path_received(table, BLUE_ID, &plain, &y, &received));
    assert_null(received.source);
    net_table_free(table);
}

TEST(uplink_owns_the_outside_addresses_and_no_others)
{
    struct net_table *table = table_of(THREE_ROUTERS, "192.0.2.3");
    const struct carried_router *router = net_find_uplink(table, "s");
    union ibv_gid x = ip("10.1.0.1"), y = ip("10.2.0.1"), outside = ip("203.0.113.1");
    struct net_path path;

    assert_true(net_path_received(table, RED_ID, &x, &outside, &path));
    assert_ptr_equal(path.destination, &router->uplink);
    assert_false(net_path_received(table, TWIN_ID, &x, &outside, &path));
    assert_true(net_path_received(table, RED_ID, &outside, &x, &path));
    assert_ptr_equal(path.source, &router->uplink);
    assert_false(net_path_from_uplink(table, router, &y, &x, &path));
    for (const char *const *to =
             (const char *[]){"10.2.0.9", "127.0.0.1", "169.254.0.9", "224.0.0.1", NULL};
         *to; to++) {
        outside = ip(*to);
        assert_false(net_path_from_endpoint(table, RED_ID, &x, &outside, &path));
    }
    net_table_free(table);
}

TEST(endpoint_uses_the_router_with_the_best_route)
{
    struct net_table *table = table_of(
        "{'name': 'r', 'ports': [{'network': 'red', 'address': '10.1.0.9/24'}], " UPLINK "},"
        "{'name': 's', 'ports': [" RED ", " BLUE "]}",
        "192.0.2.1");
    union ibv_gid x = ip("10.1.0.1"), y = ip("10.2.0.1"), outside = ip("203.0.113.1");
    struct net_path path;

    assert_true(net_path_from_endpoint(table, RED_ID, &x, &y, &path));
    assert_string_equal(path.routers[0]->logical.name, "s");
    assert_true(net_path_from_endpoint(table, RED_ID, &x, &outside, &path));
    assert_string_equal(path.routers[0]->logical.name, "r");
    assert_false(net_interface_of(net_find_network(table, TWIN_ID), &x).has_router);
    assert_true(net_interface_of(net_find_network(table, RED_ID), &x).has_router);
    net_table_free(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faulty_port_is_refused_with_its_place),
        cmocka_unit_test(faulty_route_is_refused_with_its_place),
        cmocka_unit_test(what_is_ambiguous_between_routers_is_refused),
        cmocka_unit_test(path_may_cross_sixteen_routers_and_no_more),
        cmocka_unit_test(loops_and_longest_matches_agree_with_trying_every_address),
        cmocka_unit_test(default_route_of_one_family_makes_no_loop_with_the_other),
        cmocka_unit_test(path_exists_only_if_the_route_back_leads_to_its_source),
        cmocka_unit_test(uplink_owns_the_outside_addresses_and_no_others),
        cmocka_unit_test(endpoint_uses_the_router_with_the_best_route),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
