#include "roce/ip.h"

#include <endian.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "base/util.h"

#define FLOW_LABEL_BITS 20
#define MAPPED_IPV4_OFFSET 12

static uint32_t mapped_ipv4(const union ibv_gid *gid)
{
    uint32_t address;

    memcpy(&address, gid->raw + MAPPED_IPV4_OFFSET, sizeof(address));
    return be32toh(address);
}

/*
 * Builds the header from whole words. Reading back a struct iphdr for its checksum would make the
 * CPU wait for all earlier stores, which on the data path are cache misses.
 */
static void write_ipv4(const struct ip_fields *fields, uint32_t udp_size, uint8_t *to)
{
    uint32_t words[] = {
        (IPVERSION << 4 | IPV4_HEADER_BYTES / 4U) << 24 | fields->traffic_class << 16 |
            (uint16_t)(IPV4_HEADER_BYTES + udp_size),
        (uint32_t)fields->identification << 16 | IP_DF,
        (uint32_t)fields->hop_limit << 24 | IPPROTO_UDP << 16,
        mapped_ipv4(&fields->source),
        mapped_ipv4(&fields->destination),
    };
    uint64_t sum = (uint64_t)words[0] + words[1] + words[2] + words[3] + words[4];

    while (sum >> 16)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    words[2] |= (uint16_t)~sum;
#pragma GCC unroll 5
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        memcpy(to + i * sizeof(*words), &(uint32_t){htobe32(words[i])}, sizeof(*words));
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
