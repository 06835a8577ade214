#include "roce/ip.h"

#include <endian.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "base/util.h"

#define FLOW_LABEL_BITS 20
#define MAPPED_IPV4_OFFSET 12

static uint16_t checksum(const struct iphdr *header)
{
    uint16_t words[sizeof(*header) / sizeof(uint16_t)];
    uint32_t sum = 0;

    memcpy(words, header, sizeof(words));
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        sum += words[i];
    sum = (sum & UINT16_MAX) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

static void write_ipv4(const struct ip_fields *fields, uint32_t udp_size, uint8_t *to)
{
    struct iphdr header = {
        .version = IPVERSION,
        .ihl = sizeof(header) / sizeof(uint32_t),
        .tos = fields->traffic_class,
        .tot_len = htobe16(sizeof(header) + udp_size),
        .id = htobe16(fields->identification),
        .frag_off = htobe16(IP_DF),
        .ttl = fields->hop_limit,
        .protocol = IPPROTO_UDP,
    };

    memcpy(&header.saddr, fields->source.raw + MAPPED_IPV4_OFFSET, sizeof(header.saddr));
    memcpy(&header.daddr, fields->destination.raw + MAPPED_IPV4_OFFSET, sizeof(header.daddr));
    header.check = checksum(&header);
    memcpy(to, &header, sizeof(header));
}

static void write_ipv6(const struct ip_fields *fields, uint32_t udp_size, uint8_t *to)
{
    struct ibv_grh header = {
        .version_tclass_flow = htobe32(6U << 28 | fields->traffic_class << FLOW_LABEL_BITS |
                                       fields->flow_label % (1 << FLOW_LABEL_BITS)),
        .paylen = htobe16(udp_size),
        .next_hdr = IPPROTO_UDP,
        .hop_limit = fields->hop_limit,
        .sgid = fields->source,
        .dgid = fields->destination,
    };

    memcpy(to, &header, sizeof(header));
}

uint32_t ip_write_header(const struct ip_fields *fields, uint32_t size, uint8_t *to)
{
    (ip_is_v4(fields) ? write_ipv4 : write_ipv6)(fields, UDP_HEADER_BYTES + size, to);
    return ip_header_size(fields);
}

uint32_t ip_write_udp_header(const struct ip_fields *fields, uint32_t size, uint8_t *to)
{
    struct udphdr header = {.source = htobe16(fields->source_port),
                            .dest = htobe16(fields->destination_port),
                            .len = htobe16(sizeof(header) + size)};

    memcpy(to, &header, sizeof(header));
    return sizeof(header);
}
