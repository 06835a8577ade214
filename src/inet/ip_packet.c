#include "inet/ip_packet.h"

#include <endian.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "inet/checksum.h"

#define IPV6_CLASS_SHIFT 20
#define IPV6_EXTENSION_UNIT_BYTES 8

static bool read_ipv4(struct ip_packet *packet, const uint8_t *bytes, uint32_t size)
{
    struct iphdr header;

    if (size < sizeof(header))
        return false;
    memcpy(&header, bytes, sizeof(header));
    *packet = (struct ip_packet){.source = gid_from_ipv4(header.saddr),
                                 .destination = gid_from_ipv4(header.daddr),
                                 .size = be16toh(header.tot_len),
                                 .transport_offset = header.ihl * 4,
                                 .fragment_id = be16toh(header.id),
                                 .protocol = header.protocol,
                                 .traffic_class = header.tos,
                                 .hop_limit = header.ttl,
                                 .is_fragment = be16toh(header.frag_off) & (IP_MF | IP_OFFMASK),
                                 .is_later_fragment = be16toh(header.frag_off) & IP_OFFMASK};
    return packet->transport_offset >= sizeof(header);
}

static bool is_extension(uint8_t protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS;
}

static bool skip_extensions(struct ip_packet *packet, const uint8_t *bytes, uint32_t size)
{
    while (is_extension(packet->protocol) && !packet->is_later_fragment) {
        struct ip6_frag header;
        uint32_t units = 1;

        if (packet->transport_offset + sizeof(header) > size)
            return false;
        memcpy(&header, bytes + packet->transport_offset, sizeof(header));
        if (packet->protocol == IPPROTO_FRAGMENT) {
            packet->is_fragment = true;
            packet->is_later_fragment = header.ip6f_offlg & IP6F_OFF_MASK;
            packet->fragment_id = be32toh(header.ip6f_ident);
        } else {
            units += bytes[packet->transport_offset + offsetof(struct ip6_ext, ip6e_len)];
        }
        packet->protocol = header.ip6f_nxt;
        packet->transport_offset += units * IPV6_EXTENSION_UNIT_BYTES;
    }
    return true;
}

static bool read_ipv6(struct ip_packet *packet, const uint8_t *bytes, uint32_t size)
{
    struct ip6_hdr header;

    if (size < sizeof(header))
        return false;
    memcpy(&header, bytes, sizeof(header));
    *packet = (struct ip_packet){.size = sizeof(header) + be16toh(header.ip6_plen),
                                 .transport_offset = sizeof(header),
                                 .protocol = header.ip6_nxt,
                                 .traffic_class = be32toh(header.ip6_flow) >> IPV6_CLASS_SHIFT,
                                 .hop_limit = header.ip6_hlim};
    memcpy(&packet->source, &header.ip6_src, sizeof(packet->source));
    memcpy(&packet->destination, &header.ip6_dst, sizeof(packet->destination));
    return !gid_is_ipv4(&packet->source) && !gid_is_ipv4(&packet->destination) &&
           skip_extensions(packet, bytes, size);
}

static enum icmp_kind icmp_kind_of(uint8_t type)
{
    if (type == ICMP_ECHO || type == ICMP_ECHOREPLY)
        return type == ICMP_ECHO ? ICMP_KIND_ECHO_REQUEST : ICMP_KIND_ECHO_REPLY;
    return type == ICMP_DEST_UNREACH || type == ICMP_TIME_EXCEEDED || type == ICMP_PARAMETERPROB
               ? ICMP_KIND_ERROR
               : ICMP_KIND_OTHER;
}

static enum icmp_kind icmp6_kind_of(uint8_t type)
{
    if (type == ICMP6_ECHO_REQUEST || type == ICMP6_ECHO_REPLY)
        return type == ICMP6_ECHO_REQUEST ? ICMP_KIND_ECHO_REQUEST : ICMP_KIND_ECHO_REPLY;
    if (type == ND_NEIGHBOR_SOLICIT)
        return ICMP_KIND_NEIGHBOUR_SOLICITATION;
    return type & ICMP6_INFOMSG_MASK ? ICMP_KIND_OTHER : ICMP_KIND_ERROR;
}

/*
 * Reads the first eight bytes of a transport header, which are all that an ICMP error must quote.
 * TCP has its ports where UDP has them, and ICMPv6 has an echo's identifier where ICMP has it.
 */
static bool read_ports(struct ip_packet *packet, const uint8_t *bytes, uint32_t size)
{
    bool has_ports = packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP;
    union {
        struct udphdr udp;
        struct icmphdr icmp;
    } header;

    packet->payload_offset = packet->transport_offset;
    if (packet->is_later_fragment || !(has_ports || ip_packet_is_icmp(packet)))
        return packet->payload_offset <= size;
    packet->payload_offset += sizeof(header);
    if (packet->payload_offset > size)
        return false;
    memcpy(&header, bytes + packet->transport_offset, sizeof(header));
    if (has_ports) {
        packet->source_port = be16toh(header.udp.source);
        packet->destination_port = be16toh(header.udp.dest);
        return true;
    }
    packet->icmp = (ip_packet_is_v4(packet) ? icmp_kind_of : icmp6_kind_of)(header.icmp.type);
    if (packet->icmp == ICMP_KIND_ECHO_REQUEST || packet->icmp == ICMP_KIND_ECHO_REPLY)
        packet->source_port = packet->destination_port = be16toh(header.icmp.un.echo.id);
    return true;
}

static bool read_up_to_ports(struct ip_packet *packet, const uint8_t *bytes, uint32_t size)
{
    uint32_t version = size ? bytes[0] >> 4 : 0;

    return (version == 4 || version == 6) &&
           (version == 4 ? read_ipv4 : read_ipv6)(packet, bytes, size) &&
           read_ports(packet, bytes, size);
}

static bool read_tcp(struct ip_packet *packet, const uint8_t *bytes, uint32_t size)
{
    struct tcphdr header;

    if (packet->transport_offset + sizeof(header) > size)
        return false;
    memcpy(&header, bytes + packet->transport_offset, sizeof(header));
    packet->tcp_flags = header.th_flags;
    packet->payload_offset = packet->transport_offset + header.th_off * 4;
    return header.th_off * 4 >= (int)sizeof(header) && packet->payload_offset <= size;
}

bool ip_packet_read(struct ip_packet *packet, const uint8_t *bytes, uint32_t size)
{
    uint32_t readable = min_u64(size, IP_MAX_HEADERS_BYTES);

    return read_up_to_ports(packet, bytes, readable) &&
           (packet->protocol != IPPROTO_TCP || packet->is_later_fragment ||
            read_tcp(packet, bytes, readable)) &&
           packet->payload_offset <= packet->size && packet->size <= size;
}

bool ip_packet_read_quoted(struct ip_packet *quoted, const struct ip_packet *error,
                           const uint8_t *bytes)
{
    return read_up_to_ports(quoted, bytes + error->payload_offset,
                            min_u64(error->size, IP_MAX_HEADERS_BYTES) - error->payload_offset);
}

static void update_ipv4(const struct ip_packet *packet, uint16_t id_increment, uint8_t *bytes)
{
    struct iphdr header;

    memcpy(&header, bytes, sizeof(header));
    header.tos = packet->traffic_class;
    header.tot_len = htobe16(packet->size);
    header.id = htobe16(be16toh(header.id) + id_increment);
    header.ttl = packet->hop_limit;
    memcpy(bytes, &header, sizeof(header));
    checksum_write(0, bytes, packet->transport_offset, offsetof(struct iphdr, check));
}

static void update_ipv6(const struct ip_packet *packet, uint8_t *bytes)
{
    struct ip6_hdr header;

    memcpy(&header, bytes, sizeof(header));
    header.ip6_flow = htobe32((be32toh(header.ip6_flow) & ~(UINT8_MAX << IPV6_CLASS_SHIFT)) |
                              packet->traffic_class << IPV6_CLASS_SHIFT);
    header.ip6_plen = htobe16(packet->size - sizeof(header));
    header.ip6_hlim = packet->hop_limit;
    memcpy(bytes, &header, sizeof(header));
}

void ip_packet_update(const struct ip_packet *packet, uint16_t id_increment, uint8_t *bytes)
{
    if (ip_packet_is_v4(packet))
        update_ipv4(packet, id_increment, bytes);
    else
        update_ipv6(packet, bytes);
}
