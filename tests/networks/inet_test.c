/* The pure parts of IP traffic: checksums, segmentation and merging, and the table of flows. */
#include <endian.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "base/clock.h"
#include "inet/checksum.h"
#include "inet/conntrack.h"
#include "inet/tcp_offload.h"
#include "unit/unit.h"

#define PAYLOAD_BYTES 2501
#define SEGMENT_BYTES 1000
#define SEGMENTS 3

/* RFC 1071's definition, one big-endian word at a time. */
static uint16_t slow_sum(uint32_t sum, const uint8_t *bytes, uint32_t size)
{
    for (uint32_t i = 0; i < size; i++)
        sum += i % 2 ? bytes[i] : bytes[i] << 8;
    while (sum >> 16)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return sum;
}

TEST(checksum_is_right_at_every_size_and_alignment)
{
    uint8_t bytes[200];

    for (size_t i = 0; i < sizeof(bytes); i++)
        bytes[i] = i < 100 ? UINT8_MAX : i * 151;
    for (uint32_t start = 0; start < 9; start++) {
        for (uint32_t size = 0; start + size <= sizeof(bytes); size++)
            assert_int_equal(be16toh(checksum_fold(checksum_add(0, bytes + start, size))),
                             slow_sum(0, bytes + start, size));
    }
}

struct stream {
    struct ip_packet packet;
    uint8_t whole[IP_MAX_HEADERS_BYTES + PAYLOAD_BYTES];
    uint8_t segments[SEGMENTS][IP_MAX_HEADERS_BYTES + SEGMENT_BYTES];
    uint32_t sizes[SEGMENTS];
};

/* The sequence number wraps within the packet. */
static void write_whole(struct stream *stream, bool is_ipv4, uint8_t flags)
{
    struct tcphdr tcp = {.th_sport = htobe16(1234),
                         .th_dport = htobe16(80),
                         .th_seq = htobe32(UINT32_MAX - 1500),
                         .th_off = 5,
                         .th_flags = flags};
    struct iphdr ipv4 = {.version = 4,
                         .ihl = 5,
                         .tot_len = htobe16(sizeof(ipv4) + sizeof(tcp) + PAYLOAD_BYTES),
                         .ttl = 64,
                         .protocol = IPPROTO_TCP,
                         .saddr = htobe32(0xc6336401),
                         .daddr = htobe32(0xc6336402)};
    struct ip6_hdr ipv6 = {.ip6_src.s6_addr = {0x20, 1, [15] = 1},
                           .ip6_dst.s6_addr = {0x20, 1, [15] = 2}};

    ipv6.ip6_vfc = 6 << 4;
    ipv6.ip6_plen = htobe16(sizeof(tcp) + PAYLOAD_BYTES);
    ipv6.ip6_nxt = IPPROTO_TCP;

    uint8_t *end = is_ipv4 ? mempcpy(stream->whole, &ipv4, sizeof(ipv4))
                           : mempcpy(stream->whole, &ipv6, sizeof(ipv6));
    end = mempcpy(end, &tcp, sizeof(tcp));
    for (uint32_t i = 0; i < PAYLOAD_BYTES; i++)
        end[i] = i * 7;
    assert_true(ip_packet_read(&stream->packet, stream->whole, sizeof(stream->whole)));
}

static void cut(struct stream *stream, bool is_ipv4, uint8_t flags)
{
    write_whole(stream, is_ipv4, flags);

    uint32_t headers = stream->packet.payload_offset;
    for (uint32_t i = 0; i < SEGMENTS; i++) {
        struct tcp_segment segment = {i, i * SEGMENT_BYTES,
                                      min_u64(SEGMENT_BYTES, PAYLOAD_BYTES - i * SEGMENT_BYTES)};

        memcpy(mempcpy(stream->segments[i], stream->whole, headers),
               stream->whole + headers + segment.offset, segment.size);
        tcp_offload_finish_segment(&stream->packet, &segment, true, stream->segments[i]);
        stream->sizes[i] = headers + segment.size;
    }
}

static void expect_right_checksums(const struct ip_packet *packet, const uint8_t *bytes)
{
    bool is_ipv4 = ip_packet_is_v4(packet);
    uint32_t tcp_size = packet->size - packet->transport_offset;
    uint32_t pseudo =
        slow_sum(IPPROTO_TCP + tcp_size, bytes + (is_ipv4 ? 12 : 8), is_ipv4 ? 8 : 32);

    assert_true(!is_ipv4 || slow_sum(0, bytes, packet->transport_offset) == UINT16_MAX);
    assert_int_equal(slow_sum(pseudo, bytes + packet->transport_offset, tcp_size), UINT16_MAX);
}

TEST(segments_are_whole_packets_and_only_the_last_has_the_final_flags)
{
    struct stream stream;
    struct ip_packet packet;

    for (int is_ipv4 = 0; is_ipv4 < 2; is_ipv4++) {
        cut(&stream, is_ipv4, TH_ACK | TH_PUSH | TH_FIN);
        for (uint32_t i = 0; i < SEGMENTS; i++) {
            assert_true(ip_packet_read(&packet, stream.segments[i], stream.sizes[i]));
            assert_int_equal(packet.size, stream.sizes[i]);
            assert_int_equal(packet.tcp_flags,
                             i + 1 < SEGMENTS ? TH_ACK : TH_ACK | TH_PUSH | TH_FIN);
            expect_right_checksums(&packet, stream.segments[i]);
        }
    }
}

TEST(only_consecutive_segments_of_one_connection_merge)
{
    struct stream stream;
    struct tcp_merge merge;

    for (int is_ipv4 = 0; is_ipv4 < 2; is_ipv4++) {
        cut(&stream, is_ipv4, TH_ACK | TH_PUSH);
        assert_true(tcp_merge_start(&merge, stream.segments[0], stream.sizes[0]));
        assert_false(tcp_merge_add(&merge, stream.segments[2], stream.sizes[2]));
        stream.segments[1][merge.packet.transport_offset] ^= 1;
        assert_false(tcp_merge_add(&merge, stream.segments[1], stream.sizes[1]));
        stream.segments[1][merge.packet.transport_offset] ^= 1;
        assert_true(tcp_merge_add(&merge, stream.segments[1], stream.sizes[1]));
        assert_true(tcp_merge_add(&merge, stream.segments[2], stream.sizes[2]));
        assert_int_equal(merge.packet.size, stream.packet.size);
        assert_int_equal(merge.packet.tcp_flags, TH_ACK | TH_PUSH);
    }
}

TEST(flow_expires_and_a_flow_in_use_outlasts_a_flood)
{
    struct conntrack *table = calloc(1, sizeof(*table));
    struct conntrack_key used = {.kind = 1}, idle = {.kind = 2};

    conntrack_keep(table, &idle, 0, SECOND);
    assert_non_null(conntrack_find(table, &idle, SECOND - 1));
    assert_null(conntrack_find(table, &idle, SECOND));
    conntrack_keep(table, &used, 0, SECOND)->generation = 7;
    for (uint32_t i = 1; i < 100000; i++) {
        conntrack_keep(table, &(struct conntrack_key){.from_id = i}, i, SECOND);
        assert_int_equal(conntrack_keep(table, &used, i + 1, SECOND)->generation, 7);
    }
    assert_null(conntrack_find(table, &idle, 100000));
    free(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(checksum_is_right_at_every_size_and_alignment),
        cmocka_unit_test(segments_are_whole_packets_and_only_the_last_has_the_final_flags),
        cmocka_unit_test(only_consecutive_segments_of_one_connection_merge),
        cmocka_unit_test(flow_expires_and_a_flow_in_use_outlasts_a_flood),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
