#include "inet/replies.h"

#include <endian.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>

#include "inet/checksum.h"
#include "roce/ethernet.h"

/* Neighbour discovery accepts no other hop limit. */
#define REPLY_HOP_LIMIT 255

bool replies_read_neighbour_query(struct neighbour_query *query, const uint8_t *frame,
                                  uint32_t size)
{
    const uint8_t *bytes = frame + ETH_HLEN;
    struct nd_neighbor_solicit solicitation;
    struct ip_packet packet;

    if (ethernet_read_type(frame, size) != ETHERTYPE_IPV6)
        return ethernet_read_arp(frame, size, &query->asker, &query->target);
    if (!ip_packet_read(&packet, bytes, size - ETH_HLEN) ||
        packet.icmp != ICMP_KIND_NEIGHBOUR_SOLICITATION ||
        packet.transport_offset + sizeof(solicitation) > min_u64(packet.size, IP_MAX_HEADERS_BYTES))
        return false;
    memcpy(&solicitation, bytes + packet.transport_offset, sizeof(solicitation));
    query->asker = packet.source;
    memcpy(&query->target, &solicitation.nd_ns_target, sizeof(query->target));
    return !gid_is_ipv4(&query->target);
}

static uint32_t write_ip_header(const struct ip_packet *packet, uint8_t *to)
{
    struct iphdr ipv4 = {.version = IPVERSION, .ihl = sizeof(ipv4) / 4, .protocol = IPPROTO_ICMP};
    struct ip6_hdr ipv6 = {.ip6_flow = htobe32(6U << 28)};

    if (ip_packet_is_v4(packet)) {
        memcpy(&ipv4.saddr, packet->source.raw + GID_IPV4_OFFSET, sizeof(ipv4.saddr));
        memcpy(&ipv4.daddr, packet->destination.raw + GID_IPV4_OFFSET, sizeof(ipv4.daddr));
        memcpy(to, &ipv4, sizeof(ipv4));
        return sizeof(ipv4);
    }
    ipv6.ip6_nxt = IPPROTO_ICMPV6;
    memcpy(&ipv6.ip6_src, &packet->source, sizeof(ipv6.ip6_src));
    memcpy(&ipv6.ip6_dst, &packet->destination, sizeof(ipv6.ip6_dst));
    memcpy(to, &ipv6, sizeof(ipv6));
    return sizeof(ipv6);
}

/* ICMP and ICMPv6 have the same header, so `header` serves for both. */
static uint32_t write_icmp(const union ibv_gid *from, const union ibv_gid *to,
                           const struct icmp6_hdr *header, const void *body, uint32_t body_size,
                           uint8_t *frame)
{
    struct ip_packet packet = {*from, *to, .protocol = IPPROTO_ICMPV6,
                               .hop_limit = REPLY_HOP_LIMIT};
    uint8_t *bytes = ethernet_write(from, to, ip_packet_ether_type(&packet), frame);
    uint32_t icmp_size = sizeof(*header) + body_size;

    packet.transport_offset = write_ip_header(&packet, bytes);
    packet.size = packet.transport_offset + icmp_size;
    ip_packet_update(&packet, 0, bytes);
    memcpy(mempcpy(bytes + packet.transport_offset, header, sizeof(*header)), body, body_size);
    checksum_write(ip_packet_is_v4(&packet) ? 0 : checksum_pseudo_header(&packet, icmp_size),
                   bytes + packet.transport_offset, icmp_size,
                   offsetof(struct icmp6_hdr, icmp6_cksum));
    return ETH_HLEN + packet.size;
}

uint32_t replies_write_neighbour(const struct neighbour_query *query, uint8_t *frame)
{
    if (gid_is_ipv4(&query->target))
        return ethernet_write_arp(&query->target, &query->asker, frame);

    struct icmp6_hdr header = {
        .icmp6_type = ND_NEIGHBOR_ADVERT,
        .icmp6_data32 = {ND_NA_FLAG_SOLICITED | ND_NA_FLAG_OVERRIDE},
    };
    struct {
        union ibv_gid target;
        struct nd_opt_hdr option;
        struct mac_address address;
    } body = {query->target, {ND_OPT_TARGET_LINKADDR, 1}, ethernet_address_of(&query->target)};
    return write_icmp(&query->target, &query->asker, &header, &body, sizeof(body), frame);
}

uint32_t replies_write_echo(const struct ip_packet *request, const uint8_t *bytes, uint8_t *frame)
{
    struct icmp6_hdr header;

    memcpy(&header, bytes + request->transport_offset, sizeof(header));
    header.icmp6_type = ip_packet_is_v4(request) ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY;
    return write_icmp(&request->destination, &request->source, &header,
                      bytes + request->payload_offset, request->size - request->payload_offset,
                      frame);
}

uint32_t replies_write_error(enum icmp_error error, const union ibv_gid *router,
                             const struct ip_packet *packet, const uint8_t *bytes, uint8_t *frame)
{
    static const uint8_t types[][2] = {
        [ICMP_ERROR_UNREACHABLE] = {ICMP6_DST_UNREACH, ICMP_DEST_UNREACH},
        [ICMP_ERROR_TIME_EXCEEDED] = {ICMP6_TIME_EXCEEDED, ICMP_TIME_EXCEEDED},
    };
    struct icmp6_hdr header = {.icmp6_type = types[error][ip_packet_is_v4(packet)]};

    return write_icmp(router, &packet->source, &header, bytes,
                      min_u64(packet->size, IP_MAX_HEADERS_BYTES), frame);
}
