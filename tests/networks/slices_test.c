/* A host must build the same table from its slice as from the whole intent. */
#include <stdlib.h>

#include "host/net/slices.h"
#include "host/net/table.h"
#include "params/network.h"
#include "unit/unit.h"

/*
 * Routers join red, link and blue. Host c has no account in red, and is a daemon only because of
 * green. Host n replicates for green, g and s serve an uplink, and nothing needs host z.
 */
static const char whole_text[] =
    "{'version': 1, 'vxlan_port': 4790, 'accounts': {'ann': {'weight': 2}}, 'service_nodes': ['n'],"
    " 'kernel_hosts': ['z', 'b', 'a'],"
    " 'hosts': {'a': '192.0.2.1', 'b': '192.0.2.2', 'c': '192.0.2.3', 'd': '192.0.2.4',"
    "   'p': '192.0.2.5', 'n': '192.0.2.6', 'g': '192.0.2.7', 's': '192.0.2.8', 'z': '192.0.2.9'},"
    " 'networks': ["
    "  {'name': 'blue', 'id': 5, 'endpoints': ["
    "    {'name': 'blue-b', 'host': 'b', 'address': '10.2.0.2', 'account': 'ann'}]},"
    "  {'name': 'green', 'id': 2, 'replication': 'service_nodes', 'endpoints': ["
    "    {'name': 'green-c', 'host': 'c', 'address': '10.1.0.2', 'account': 'bob'},"
    "    {'name': 'green-x', 'gateway': 'd', 'standby': 'b', 'address': '10.1.0.3'}]},"
    "  {'name': 'link', 'id': 3},"
    "  {'name': 'red', 'id': 4, 'rules': [{'action': 'deny', 'to': 'red-p'}], 'endpoints': ["
    "    {'name': 'red-a', 'host': 'a', 'address': '10.1.0.2', 'account': 'ann'},"
    "    {'name': 'red-c', 'host': 'c', 'address': '10.1.0.3'},"
    "    {'name': 'red-p', 'host': 'p', 'address': '10.1.0.4'}]}],"
    " 'routers': ["
    "  {'name': 'unused'},"
    "  {'name': 'west', 'routes': [{'to': '0.0.0.0/0', 'via': '10.9.0.2'}], 'ports': ["
    "    {'network': 'red', 'address': '10.1.0.1/24'},"
    "    {'network': 'link', 'address': '10.9.0.1/24'}]},"
    "  {'name': 'east', 'routes': [{'to': '10.1.0.0/24', 'via': '10.9.0.1'}], 'ports': ["
    "    {'network': 'blue', 'address': '10.2.0.1/24'},"
    "    {'network': 'link', 'address': '10.9.0.2/24'}],"
    "   'uplink': {'gateway': 'g', 'standby': 's', 'address': '192.0.2.50/24'}}]}";

static struct intent compile_whole(void)
{
    struct reason reason = {""};
    struct intent intent;
    char text[sizeof(whole_text)];

    for (size_t i = 0; i < sizeof(text); i++)
        text[i] = whole_text[i] == '\'' ? '"' : whole_text[i];

    json_t *document = intent_load(text, strlen(text), &reason);
    intent_compile(document, &intent, &reason);
    assert_string_equal(reason.text, "");
    json_decref(document);
    return intent;
}

static struct intent compile_slice(const struct intent *whole, const char *address)
{
    struct reason reason = {""};
    struct intent_parts parts;
    struct intent intent;
    const char *name;
    json_t *each;

    assert_int_equal(slices_split(whole, &parts), 0);

    json_t *own = json_object_get(parts.hosts, address);
    json_t *needed = json_pack("[O, O*]", parts.common, own);
    json_object_foreach (json_object_get(own, "groups"), name, each)
        json_array_append(needed, json_object_get(parts.groups, name));

    json_t *slice = slice_join(needed);
    assert_true(slice_is_partial(slice));
    slice_compile(slice, &intent, &reason);
    assert_string_equal(reason.text, "");
    json_decref(slice);
    json_decref(needed);
    slices_free_parts(&parts);
    return intent;
}

static void assert_same_network(const struct carried_network *a, const struct carried_network *b)
{
    assert_int_equal(a->id, b->id);
    assert_int_equal(a->flows.rule_count, b->flows.rule_count);
    assert_int_equal(a->uses_service_nodes, b->uses_service_nodes);
    assert_int_equal(a->ports.count, b->ports.count);
    assert_int_equal(a->location_count, b->location_count);
    for (uint32_t i = 0; i < a->location_count; i++) {
        assert_true(gid_equals(&a->locations[i].host, &b->locations[i].host));
        assert_int_equal(a->locations[i].host_is_daemon, b->locations[i].host_is_daemon);
    }
}

static void assert_same_table(const struct net_table *a, const struct net_table *b)
{
    assert_string_equal(a->host_name, b->host_name);
    assert_int_equal(a->vxlan_port, b->vxlan_port);
    assert_int_equal(a->uses_kernel, b->uses_kernel);
    assert_int_equal(a->account_count, b->account_count);
    assert_int_equal(a->endpoint_count, b->endpoint_count);
    assert_int_equal(a->router_count, b->router_count);
    assert_int_equal(a->watched_count, b->watched_count);
    assert_int_equal(a->network_count, b->network_count);
    for (uint32_t i = 0; i < a->network_count; i++)
        assert_same_network(&a->networks[i], &b->networks[i]);
    assert_int_equal(a->peer_count, b->peer_count);
    for (uint32_t i = 0; i < a->peer_count; i++) {
        assert_string_equal(a->peers[i].name, b->peers[i].name);
        assert_int_equal(a->peers[i].is_daemon, b->peers[i].is_daemon);
        assert_int_equal(a->peers[i].uses_kernel, b->peers[i].uses_kernel);
    }
}

TEST(slice_gives_the_table_of_the_whole_intent_and_has_nothing_more)
{
    struct intent whole = compile_whole();

    for (uint32_t i = 0; i < whole.host_count; i++) {
        const union ibv_gid *address = &whole.hosts[i].address;
        struct intent slice = compile_slice(&whole, ip_format(address).text);
        struct net_table *expected = net_table_build(&whole, address, 1);
        struct net_table *table = net_table_build(&slice, address, 1);

        assert_same_table(expected, table);
        assert_int_equal(slice.network_count, table->network_count);
        assert_int_equal(slice.router_count, table->router_count);
        net_table_free(expected);
        net_table_free(table);
        intent_free(&slice);
    }
    intent_free(&whole);
}

TEST(only_the_gateways_of_an_uplink_know_every_host)
{
    struct intent whole = compile_whole();

    for (uint32_t i = 0; i < whole.host_count; i++) {
        struct intent slice = compile_slice(&whole, ip_format(&whole.hosts[i].address).text);

        assert_int_equal(slice.host_count == whole.host_count,
                         strchr("gs", *whole.hosts[i].name) != NULL);
        intent_free(&slice);
    }
    intent_free(&whole);
}

TEST(host_that_is_not_listed_gets_the_accounts)
{
    struct intent whole = compile_whole(), slice = compile_slice(&whole, "192.0.2.200");

    assert_int_equal(slice.account_count, 1);
    assert_int_equal(slice.network_count, 0);
    intent_free(&slice);
    intent_free(&whole);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slice_gives_the_table_of_the_whole_intent_and_has_nothing_more),
        cmocka_unit_test(only_the_gateways_of_an_uplink_know_every_host),
        cmocka_unit_test(host_that_is_not_listed_gets_the_accounts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
