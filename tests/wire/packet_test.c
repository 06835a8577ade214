/* Packets and their ICRC, and the addresses that settings give. */
#include <arpa/inet.h>
#include <errno.h>

#include "params/network.h"
#include "roce/icrc.h"
#include "roce/packet.h"
#include "unit/random.h"
#include "unit/unit.h"

static union ibv_gid ip(const char *text)
{
    struct udp_address address;
    struct reason reason;

    assert_int_equal(udp_address_parse(text, &address, &reason), 0);
    return address.ip;
}

static struct ip_fields fields_of(bool is_ipv6)
{
    return (struct ip_fields){.source = ip(is_ipv6 ? "2001:db8::1" : "192.0.2.1"),
                              .destination = ip(is_ipv6 ? "2001:db8::2" : "192.0.2.2"),
                              .source_port = 49152,
                              .destination_port = ROCE_UDP_PORT};
}

TEST(write_with_immediate_has_the_specifications_layout)
{
    const uint8_t expected[] = {0x0b, 0xf0, 0xff, 0xff, 0,    0x12, 0x34, 0x56, 0x80,
                                0xab, 0xcd, 0xef, 1,    2,    3,    4,    5,    6,
                                7,    8,    0xaa, 0xbb, 0xcc, 0xdd, 0,    0,    0,
                                1,    0x11, 0x22, 0x33, 0x44, 'x',  0,    0,    0};
    struct packet packet = {.transport = IBV_QPT_RC,
                            .kind = packet_kind_of_request(IBV_WR_RDMA_WRITE_WITH_IMM, true, true),
                            .solicited = true,
                            .wants_ack = true,
                            .qpn = 0x123456,
                            .psn = 0xabcdef,
                            .remote = {0x0102030405060708, 1, 0xaabbccdd},
                            .immediate = htonl(0x11223344),
                            .size = 1};
    uint8_t bytes[PACKET_MAX_BYTES];

    memset(bytes, 'x', sizeof(bytes));
    assert_int_equal(packet_write(&packet, bytes), sizeof(expected) + ICRC_BYTES);
    assert_memory_equal(bytes, expected, sizeof(expected));
}

TEST(flush_on_xrc_has_an_xrceth_and_then_an_feth)
{
    const uint8_t expected[] = {0xbc, 0x40, 0xff, 0xff, 0,    0x12, 0x34, 0x56, 0, 0, 0, 7,
                                0,    0xab, 0xcd, 0xef, 0,    0,    0,    0x12, 1, 2, 3, 4,
                                5,    6,    7,    8,    0xaa, 0xbb, 0xcc, 0xdd, 0, 0, 0, 9};
    struct packet packet = {.transport = IBV_QPT_XRC_RECV,
                            .kind = packet_kind_of_request(WR_FLUSH, true, true),
                            .qpn = 0x123456,
                            .psn = 7,
                            .remote = {0x0102030405060708, 9, 0xaabbccdd},
                            .srq_number = 0xabcdef,
                            .placement = FLUSH_PERSISTENT,
                            .selectivity = FLUSH_WHOLE_REGION};
    uint8_t bytes[PACKET_MAX_BYTES];

    assert_int_equal(packet_write(&packet, bytes), sizeof(expected) + ICRC_BYTES);
    assert_memory_equal(bytes, expected, sizeof(expected));
}

TEST(whatever_is_read_is_written_back_the_same)
{
    struct random random = {1};
    bool is_known[256] = {0};
    int known = 0;

    for (int i = 0; i < 2000000; i++) {
        uint8_t bytes[64], again[64] = {0};
        uint32_t size = random_below(&random, sizeof(bytes) + 1);
        struct packet first, second;

        random_fill(&random, bytes, sizeof(bytes));
        bytes[1] &= 0xf0;
        bytes[2] = bytes[3] = 0xff;
        if (!packet_read(&first, bytes, size))
            continue;
        known += !is_known[bytes[0]];
        is_known[bytes[0]] = true;
        assert_true(first.payload + first.size + ICRC_BYTES <= bytes + size);
        assert_int_equal(packet_write(&first, again), size);
        assert_int_equal(again[0], bytes[0]);
        assert_true(packet_read(&second, again, size));
        assert_int_equal(second.psn, first.psn);
        assert_int_equal(second.size, first.size);
        assert_int_equal(second.immediate, first.immediate);
        assert_int_equal(second.compare_add, first.compare_add);
        assert_int_equal(second.swap, first.swap);
        assert_int_equal(second.srq_number, first.srq_number);
        assert_int_equal(second.placement, first.placement);
        assert_int_equal(second.selectivity, first.selectivity);
        assert_int_equal(second.original, first.original);
        assert_memory_equal(&second.remote, &first.remote, sizeof(first.remote));
    }
    /* RC, XRC, UC, UD and the CNP. */
    assert_int_equal(known, 25 + 25 + 14 + 2 + 1);
}

static uint32_t random_packet(struct random *random, uint8_t *bytes)
{
    struct packet packet = {.transport = IBV_QPT_RC,
                            .kind = packet_kind_of_request(IBV_WR_RDMA_WRITE_WITH_IMM, true, true),
                            .size = random_below(random, 2) ? PACKET_MAX_PAYLOAD
                                                            : random_below(random, 4096)};

    random_fill(random, bytes, PACKET_MAX_BYTES);
    return packet_write(&packet, bytes);
}

TEST(icrc_survives_what_routers_change_and_what_a_socket_hides)
{
    struct random random = {2};
    uint8_t bytes[PACKET_MAX_BYTES];

    for (int i = 0; i < 1000; i++) {
        struct ip_fields sent = fields_of(i % 2), seen = sent;
        uint32_t size = random_packet(&random, bytes);

        sent.identification = random_next(&random);
        sent.traffic_class = sent.hop_limit = sent.flow_label = random_next(&random) % 256;
        icrc_write(&sent, bytes, size);
        bytes[4] ^= 0xc0; /* The congestion bits. */
        assert_true(icrc_is_good(&seen, bytes, size));
    }
}

TEST(icrc_finds_damage)
{
    struct random random = {3};
    uint8_t bytes[PACKET_MAX_BYTES];
    int passed[2] = {0};

    for (int i = 0; i < 20000; i++) {
        struct ip_fields fields = fields_of(i % 2);
        uint32_t size = random_packet(&random, bytes);

        icrc_write(&fields, bytes, size);
        if (i % 10 < 2)
            fields.source.raw[15] ^= 1 + random_below(&random, 255);
        else
            bytes[5 + random_below(&random, size - 5)] ^= 1 + random_below(&random, 255);
        passed[i % 2] += icrc_is_good(&fields, bytes, size);
    }
    assert_in_range(passed[0], 0, 2);
    assert_int_equal(passed[1], 0);
}

TEST(addresses_are_read_as_people_write_them)
{
    const struct {
        const char *text, *ip;
        uint16_t port;
    } good[] = {{"192.0.2.1", "192.0.2.1", 4791},        {"192.0.2.1:9", "192.0.2.1", 9},
                {"2001:DB8::1", "2001:db8::1", 4791},    {"[2001:db8::1]", "2001:db8::1", 4791},
                {"[2001:db8::1]:80", "2001:db8::1", 80}, {"[fe80::1%lo]:80", "fe80::1", 80}};
    const char *bad[] = {"",        "[",           "[]",        "host",        "0.0.0.0",
                         "::",      "224.0.0.1",   "ff02::1",   "192.0.2.1:",  "192.0.2.1:0",
                         "192.0.2", "[::1]:65536", "fe80::1%?", "192.0.2.1/24"};
    struct udp_address address;
    struct reason reason;

    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        assert_int_equal(udp_address_parse(good[i].text, &address, &reason), 0);
        assert_string_equal(ip_format(&address.ip).text, good[i].ip);
        assert_int_equal(address.port, good[i].port);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(udp_address_parse(bad[i], &address, &reason), -EINVAL);
}

static bool allows(const struct peer_list *list, const char *text)
{
    union ibv_gid peer = ip(text);

    return peer_list_allows(list, &peer);
}

TEST(peer_list_holds_its_subnets_and_no_more)
{
    struct peer_list list = {0};
    struct reason reason;

    assert_true(allows(&list, "203.0.113.9"));
    assert_int_equal(peer_list_add(&list, "192.0.2.64/26, 198.51.100.7,\r\n", &reason), 0);
    assert_true(allows(&list, "192.0.2.127") && allows(&list, "198.51.100.7"));
    assert_false(allows(&list, "192.0.2.128") || allows(&list, "198.51.100.6"));
    assert_int_equal(peer_list_add(&list, "::/0", &reason), 0);
    assert_true(allows(&list, "2001:db8::1"));
    assert_false(allows(&list, "203.0.113.9"));
    assert_int_equal(peer_list_add(&list, " ", &reason), -EINVAL);
    assert_int_equal(peer_list_add(&list, "192.0.2.0/33", &reason), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(write_with_immediate_has_the_specifications_layout),
        cmocka_unit_test(flush_on_xrc_has_an_xrceth_and_then_an_feth),
        cmocka_unit_test(whatever_is_read_is_written_back_the_same),
        cmocka_unit_test(icrc_survives_what_routers_change_and_what_a_socket_hides),
        cmocka_unit_test(icrc_finds_damage),
        cmocka_unit_test(addresses_are_read_as_people_write_them),
        cmocka_unit_test(peer_list_holds_its_subnets_and_no_more),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
