#include "roce/vxlan.h"

#include <endian.h>
#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "base/util.h"
#include "roce/packet.h"

#define HAS_NETWORK 0x08
#define MAPPED_IPV4_OFFSET 12

struct mac_address {
    uint8_t bytes[6];
};

struct frame {
    uint8_t flags, reserved[3];
    uint32_t network; /* The VNI, in the first three bytes. */
    struct mac_address destination, source;
    uint16_t type;
};

/* A locally administered MAC address: 02:76, and then the IP address's last four bytes. */
static struct mac_address mac_of(const union ibv_gid *address)
{
    const uint8_t *end = address->raw + MAPPED_IPV4_OFFSET;

    return (struct mac_address){{0x02, 0x76, end[0], end[1], end[2], end[3]}};
}

static uint8_t *write_frame(uint32_t network, const struct ip_fields *inner, uint16_t type,
                            uint8_t *to)
{
    struct frame frame = {.flags = HAS_NETWORK,
                          .network = htobe32(network << 8),
                          .destination = mac_of(&inner->destination),
                          .source = mac_of(&inner->source),
                          .type = htobe16(type)};

    /* IPv6 and IPv4 multicast groups have their standard MAC addresses. */
    if (inner->destination.raw[0] == 0xff)
        memcpy(&frame.destination, "\x33\x33", 2);
    else if (ip_is_v4(inner) && inner->destination.raw[MAPPED_IPV4_OFFSET] >> 4 == 0xe)
        memcpy(&frame.destination, (uint8_t[]){1, 0, 0x5e, frame.destination.bytes[3] & 0x7f}, 4);
    return mempcpy(to, &frame, VXLAN_FRAME_BYTES);
}

/* Returns the frame's EtherType, or zero if the frame is short or has no VNI. */
static uint16_t read_frame(const uint8_t *bytes, uint32_t size, uint32_t *network)
{
    struct frame frame;

    if (size < VXLAN_FRAME_BYTES)
        return 0;
    memcpy(&frame, bytes, VXLAN_FRAME_BYTES);
    *network = be32toh(frame.network) >> 8;
    return frame.flags & HAS_NETWORK && *network ? be16toh(frame.type) : 0;
}

void vxlan_write(uint32_t network, const struct ip_fields *inner, uint32_t size, uint8_t *to)
{
    to = write_frame(network, inner, ip_is_v4(inner) ? ETHERTYPE_IP : ETHERTYPE_IPV6, to);
    ip_write_udp_header(inner, size, to + ip_write_header(inner, size, to));
}

static union ibv_gid mapped(const void *ipv4)
{
    union ibv_gid gid = {.raw = {[10] = 0xff, 0xff}};

    memcpy(gid.raw + MAPPED_IPV4_OFFSET, ipv4, sizeof(in_addr_t));
    return gid;
}

static bool read_ipv4(const uint8_t *bytes, struct ip_fields *inner)
{
    struct iphdr header;

    memcpy(&header, bytes, sizeof(header));
    *inner = (struct ip_fields){.source = mapped(&header.saddr),
                                .destination = mapped(&header.daddr),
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
    uint16_t type = read_frame(bytes, size, network);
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

static struct arphdr arp_header(uint16_t operation)
{
    return (struct arphdr){htobe16(ARPHRD_ETHER), htobe16(ETHERTYPE_IP), ETH_ALEN,
                           sizeof(in_addr_t), htobe16(operation)};
}

bool vxlan_read_arp(const uint8_t *bytes, uint32_t size, uint32_t *network, struct ip_fields *inner)
{
    struct arphdr request = arp_header(ARPOP_REQUEST);
    struct ether_arp arp;

    if (size < VXLAN_ARP_BYTES || read_frame(bytes, size, network) != ETHERTYPE_ARP)
        return false;
    memcpy(&arp, bytes + VXLAN_FRAME_BYTES, sizeof(arp));
    *inner = (struct ip_fields){.source = mapped(arp.arp_spa), .destination = mapped(arp.arp_tpa)};
    return memcmp(&arp.ea_hdr, &request, sizeof(request)) == 0;
}

void vxlan_write_arp(uint32_t network, const struct ip_fields *inner, uint8_t to[VXLAN_ARP_BYTES])
{
    struct mac_address ours = mac_of(&inner->source), theirs = mac_of(&inner->destination);
    struct ether_arp arp = {.ea_hdr = arp_header(ARPOP_REPLY)};

    memcpy(arp.arp_sha, &ours, sizeof(ours));
    memcpy(arp.arp_spa, inner->source.raw + MAPPED_IPV4_OFFSET, sizeof(arp.arp_spa));
    memcpy(arp.arp_tha, &theirs, sizeof(theirs));
    memcpy(arp.arp_tpa, inner->destination.raw + MAPPED_IPV4_OFFSET, sizeof(arp.arp_tpa));
    memcpy(write_frame(network, inner, ETHERTYPE_ARP, to), &arp, sizeof(arp));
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
