/* The pure parts: flows, tables, pieces and VXLAN's headers. */
#include <stdlib.h>

#include "host/net/pieces.h"
#include "host/net/table.h"
#include "params/network.h"
#include "roce/vxlan.h"
#include "unit/unit.h"

static union ibv_gid ip(const char *text)
{
    union ibv_gid address;

    assert_true(ip_parse(text, &address));
    return address;
}

static struct intent compile(const char *rules)
{
    struct reason reason = {""};
    struct intent intent;
    char text[2048];

    snprintf(text, sizeof(text),
             "{'version': 1, 'hosts': {'a': '192.0.2.1', 'b': '192.0.2.2', 'c': '192.0.2.3'}, "
             "'networks': ["
             "{'name': 'red', 'id': 7, 'rules': [%s], 'endpoints': ["
             "{'name': 'x', 'host': 'a', 'address': '10.0.0.1', 'account': 'ann'},"
             "{'name': 'y', 'host': 'b', 'address': '10.0.1.2', 'account': 'bob'}]},"
             "{'name': 'blue', 'id': 3, 'endpoints': ["
             "{'name': 'z', 'host': 'c', 'address': '10.0.0.1', 'account': 'ann'}]}]}",
             rules);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_t *document = intent_load(text, strlen(text), &reason);
    intent_compile(document, &intent, &reason);
    assert_string_equal(reason.text, "");
    json_decref(document);
    return intent;
}

static uint32_t allowed(const char *rules, struct net_query query)
{
    struct intent intent = compile(rules);
    uint32_t operations = flows_allowed(&intent.networks[0].flows, &query);

    intent_free(&intent);
    return operations;
}

TEST(first_rule_that_matches_decides_each_operation)
{
    const char *rules = "{'action': 'allow', 'from': '10.0.0.0/24', 'operation': 'read'}, "
                        "{'action': 'Deny', 'transport': 'RC'}";
    union ibv_gid x = ip("10.0.0.1"), y = ip("10.0.1.2");

    assert_int_equal(allowed(rules, (struct net_query){x, y, .transport = NET_RC}), 1 << NET_READ);
    assert_int_equal(allowed(rules, (struct net_query){y, x, .transport = NET_RC}), 0);
    assert_int_equal(allowed(rules, (struct net_query){y, x, .transport = NET_UD}), 1 << NET_SEND);
}

TEST(rule_with_a_port_covers_both_ways_of_a_connection_to_it)
{
    const char *rules =
        "{'action': 'allow', 'from': 'x', 'to': 'y', 'port': 80}, {'action': 'deny'}";
    union ibv_gid x = ip("10.0.0.1"), y = ip("10.0.1.2");

    assert_int_equal(allowed(rules, (struct net_query){x, y, NET_RC, 80, .from_listens = false}),
                     NET_ALL_OPERATIONS);
    assert_int_equal(allowed(rules, (struct net_query){y, x, NET_RC, 80, .from_listens = true}),
                     NET_ALL_OPERATIONS);
    assert_int_equal(allowed(rules, (struct net_query){y, x, NET_RC, 80, .from_listens = false}),
                     0);
    assert_int_equal(allowed(rules, (struct net_query){x, y, NET_RC, 81, .from_listens = false}),
                     0);
    assert_int_equal(allowed(rules, (struct net_query){x, y, NET_RC, 0, .from_listens = false}), 0);
}

/* Returns the set of transports on which x may send to that port of y, if the default is to deny.
 */
static uint32_t opened_by(const char *rule, uint16_t port)
{
    struct net_query query = {ip("10.0.0.1"), ip("10.0.1.2"), .port = port};
    uint32_t transports = 0;
    char rules[256];

    snprintf(rules, sizeof(rules), "{'action': 'allow', %s}, {'action': 'deny'}", rule);
    for (query.transport = 0; query.transport < NET_TRANSPORTS; query.transport++)
        transports |= (allowed(rules, query) != 0) << query.transport;
    return transports;
}

TEST(rule_opens_only_the_kinds_of_traffic_that_it_names)
{
    assert_int_equal(opened_by("'to': 'y'", 80), (1 << NET_TRANSPORTS) - 1);
    assert_int_equal(opened_by("'port': 80", 80), 1 << NET_RC | 1 << NET_UC);
    assert_int_equal(opened_by("'operation': 'send'", 80), NET_RDMA_TRANSPORTS);
    assert_int_equal(opened_by("'transport': 'ud'", 80), 1 << NET_UD);
    assert_int_equal(opened_by("'protocol': ['TCP', 'ud'], 'port': 80", 80),
                     1 << NET_TCP | 1 << NET_UD);
    assert_int_equal(opened_by("'protocol': 'tcp', 'port': 80", 81), 0);
    assert_int_equal(opened_by("'protocol': ['udp', 'icmp']", 0), 1 << NET_UDP | 1 << NET_ICMP);
}

TEST(only_a_rule_with_a_protocol_allows_replies_on_ud)
{
    struct net_query reply = {ip("10.0.1.2"), ip("10.0.0.1"), NET_UD, .is_ud_reply = true};

    assert_true(allowed(
        "{'action': 'allow', 'to': 'y', 'protocol': 'ud', 'port': 7}, {'action': 'deny'}", reply));
    assert_false(
        allowed("{'action': 'allow', 'to': 'y', 'transport': 'ud'}, {'action': 'deny'}", reply));
    assert_false(allowed("{'action': 'deny', 'from': 'x'}, {'action': 'allow', 'to': 'y', "
                         "'protocol': 'ud'}, {'action': 'deny'}",
                         reply));
}

TEST(table_has_only_the_networks_that_its_host_carries)
{
    struct intent intent = compile("");
    union ibv_gid b = ip("192.0.2.2"), a = ip("192.0.2.1"), x = ip("10.0.0.1");
    struct net_table *table = net_table_build(&intent, &b, 1);

    intent_free(&intent);
    assert_null(net_find_network(table, 3));
    assert_null(net_find_endpoint(table, "x"));
    assert_int_equal(net_find_endpoint(table, "y")->network, 7);
    assert_memory_equal(&net_locate(net_find_network(table, 7), &x)->host, &a, sizeof(a));
    net_table_free(table);
}

static json_t *hashes_of(const char *text, size_t size)
{
    json_t *hashes = json_object();

    for (size_t at = 0; at < size;) {
        struct piece piece = piece_cut(text + at, size - at);

        assert_in_range(piece.size, 1, PIECE_MAX_BYTES);
        json_object_set_new(hashes, piece.hash.digits, json_true());
        at += piece.size;
    }
    return hashes;
}

TEST(insertion_changes_only_the_pieces_around_it)
{
    char *text = malloc(4 * MIB);
    size_t size = 0;

    for (int i = 0; size < 3 * MIB; i++)
        size += sprintf(text + size, "{\"name\":\"e%d\"},", i);

    json_t *before = hashes_of(text, size);
    size_t count = json_object_size(before);
    memmove(text + MIB + 5, text + MIB, size - MIB);

    json_t *after = hashes_of(text, size + 5);
    json_object_update(before, after);
    assert_in_range(count, 30, 300);
    assert_in_range(json_object_size(before), count + 1, count + 2);
    json_decref(before);
    json_decref(after);
    free(text);
}

TEST(vxlan_is_read_as_written_and_never_past_its_end)
{
    const char *addresses[][2] = {{"10.0.0.1", "10.0.0.2"}, {"2001:db8::1", "2001:db8::2"}};

    for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
        struct ip_fields sent = {ip(addresses[i][0]), ip(addresses[i][1]), .source_port = 5,
                                 .destination_port = NETWORK_DEFAULT_PORT},
                         read;
        uint32_t prefix = vxlan_prefix_size(&sent.source), network = 0;
        uint8_t whole[VXLAN_MAX_PREFIX_BYTES + 16] = {0};

        vxlan_write(0xabcdef, &sent, 16, whole);
        assert_memory_equal(whole, "\x08\0\0\0\xab\xcd\xef\0", 8);
        assert_int_equal(vxlan_read(whole, prefix + 16, &network, &read), prefix);
        assert_int_equal(network, 0xabcdef);
        assert_memory_equal(&read.destination, &sent.destination, sizeof(sent.destination));
        for (uint32_t size = 1; size < prefix + 16; size++) {
            uint8_t *cut = memcpy(malloc(size), whole, size);

            assert_int_equal(vxlan_read(cut, size, &network, &read), 0);
            assert_false(vxlan_read_arp(cut, size, &network, &read));
            free(cut);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(first_rule_that_matches_decides_each_operation),
        cmocka_unit_test(rule_with_a_port_covers_both_ways_of_a_connection_to_it),
        cmocka_unit_test(rule_opens_only_the_kinds_of_traffic_that_it_names),
        cmocka_unit_test(only_a_rule_with_a_protocol_allows_replies_on_ud),
        cmocka_unit_test(table_has_only_the_networks_that_its_host_carries),
        cmocka_unit_test(insertion_changes_only_the_pieces_around_it),
        cmocka_unit_test(vxlan_is_read_as_written_and_never_past_its_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
