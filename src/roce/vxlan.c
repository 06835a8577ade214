#include "roce/vxlan.h"

#include <endian.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "abi/transport.h"
#include "base/util.h"
#include "roce/packet.h"

#define HAS_NETWORK 0x08

struct vxlan_header {
    uint8_t flags, reserved[3];
    uint32_t network; /* The VNI, in the first three bytes. */
};

uint8_t *vxlan_write_header(uint32_t network, uint8_t *to)
{
    return mempcpy(to, &(struct vxlan_header){HAS_NETWORK, .network = htobe32(network << 8)},
                   VXLAN_HEADER_BYTES);
}

static uint8_t *write_frame(uint32_t network, const struct ip_fields *inner, uint16_t type,
                            uint8_t *to)
{
    return ethernet_write(&inner->source, &inner->destination, type,
                          vxlan_write_header(network, to));
}

uint16_t vxlan_read_type(const uint8_t *bytes, uint32_t size, uint32_t *network)
{
    struct vxlan_header header;

    if (size < VXLAN_FRAME_BYTES)
        return 0;
    memcpy(&header, bytes, sizeof(header));
    *network = be32toh(header.network) >> 8;
    return header.flags & HAS_NETWORK && *network
               ? ethernet_read_type(bytes + sizeof(header), size - sizeof(header))
               : 0;
}

void vxlan_write(uint32_t network, const struct ip_fields *inner, uint32_t size, uint8_t *to)
{
    to = write_frame(network, inner, ip_is_v4(inner) ? ETHERTYPE_IP : ETHERTYPE_IPV6, to);
    ip_write_udp_header(inner, size, to + ip_write_header(inner, size, to));
}

static bool read_ipv4(const uint8_t *bytes, struct ip_fields *inner)
{
    struct iphdr header;

    memcpy(&header, bytes, sizeof(header));
    *inner = (struct ip_fields){.source = gid_from_ipv4(header.saddr),
                                .destination = gid_from_ipv4(header.daddr),
                                .traffic_class = header.tos,
                                .hop_limit = header.ttl};
    return header.version == IPVERSION && header.ihl * 4 == IPV4_HEADER_BYTES &&
           header.protocol == IPPROTO_UDP && !(be16toh(header.frag_off) & (IP_MF | IP_OFFMASK));
}

static bool read_ipv6(const uint8_t *bytes, struct ip_fields *inner)
{
    struct ibv_grh header;

    memcpy(&header, bytes, sizeof(header));
    *inner = (struct ip_fields){.source = header.sgid,
                                .destination = header.dgid,
                                .traffic_class = be32toh(header.version_tclass_flow) >> 20,
                                .hop_limit = header.hop_limit};
    return bytes[0] >> 4 == 6 && header.next_hdr == IPPROTO_UDP &&
           !IN6_IS_ADDR_V4MAPPED(header.sgid.raw) && !IN6_IS_ADDR_V4MAPPED(header.dgid.raw);
}

uint32_t vxlan_read(const uint8_t *bytes, uint32_t size, uint32_t *network, struct ip_fields *inner)
{
    uint16_t type = vxlan_read_type(bytes, size, network);
    uint32_t udp_offset =
        VXLAN_FRAME_BYTES + (type == ETHERTYPE_IP ? IPV4_HEADER_BYTES : IPV6_HEADER_BYTES);
    struct udphdr udp;

    if ((type != ETHERTYPE_IP && type != ETHERTYPE_IPV6) || size < udp_offset + sizeof(udp) ||
        !(type == ETHERTYPE_IP ? read_ipv4 : read_ipv6)(bytes + VXLAN_FRAME_BYTES, inner))
        return 0;
    memcpy(&udp, bytes + udp_offset, sizeof(udp));
    inner->source_port = be16toh(udp.source);
    inner->destination_port = be16toh(udp.dest);
    return inner->destination_port == ROCE_UDP_PORT && be16toh(udp.len) == size - udp_offset
               ? udp_offset + sizeof(udp)
               : 0;
}

bool vxlan_read_group_frame(const uint8_t *bytes, uint32_t size, uint32_t *network,
                            struct ip_fields *inner)
{
    uint16_t type = vxlan_read_type(bytes, size, network);

    if (type == ETHERTYPE_IP && size >= VXLAN_FRAME_BYTES + IPV4_HEADER_BYTES)
        read_ipv4(bytes + VXLAN_FRAME_BYTES, inner);
    else if (type == ETHERTYPE_IPV6 && size >= VXLAN_FRAME_BYTES + IPV6_HEADER_BYTES)
        read_ipv6(bytes + VXLAN_FRAME_BYTES, inner);
    else
        return false;
    return bytes[VXLAN_HEADER_BYTES] & 1;
}

bool vxlan_read_arp(const uint8_t *bytes, uint32_t size, uint32_t *network, struct ip_fields *inner)
{
    *inner = (struct ip_fields){0};
    return vxlan_read_type(bytes, size, network) &&
           ethernet_read_arp(bytes + VXLAN_HEADER_BYTES, size - VXLAN_HEADER_BYTES, &inner->source,
                             &inner->destination);
}

void vxlan_write_arp(uint32_t network, const struct ip_fields *inner, uint8_t to[VXLAN_ARP_BYTES])
{
    ethernet_write_arp(&inner->source, &inner->destination, vxlan_write_header(network, to));
}

static void write_challenge_frame(uint8_t to[VXLAN_FRAME_BYTES])
{
    write_frame(0, &(struct ip_fields){0}, ETH_P_802_EX1, to);
}

void vxlan_write_challenge(const struct vxlan_challenge *challenge,
                           uint8_t to[VXLAN_CHALLENGE_BYTES])
{
    write_challenge_frame(to);
    memcpy(to + VXLAN_FRAME_BYTES, challenge, sizeof(*challenge));
}

bool vxlan_read_challenge(const uint8_t *bytes, uint32_t size, struct vxlan_challenge *challenge)
{
    uint8_t frame[VXLAN_FRAME_BYTES];

    if (size != VXLAN_CHALLENGE_BYTES)
        return false;
    write_challenge_frame(frame);
    if (memcmp(bytes, frame, sizeof(frame)) != 0)
        return false;
    memcpy(challenge, bytes + VXLAN_FRAME_BYTES, sizeof(*challenge));
    return true;
}
