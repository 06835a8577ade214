/*
 * Reads the headers of an IPv4 or IPv6 packet as far as forwarding and filtering need them, and
 * changes the fields that forwarding changes. These are pure functions, which take untrusted bytes.
 */
#pragma once

#include <net/ethernet.h>

#include "abi/network.h"
#include "base/util.h"

/* A packet whose IP and transport headers do not end within this many bytes is not read. */
#define IP_MAX_HEADERS_BYTES 256
#define ICMP_HEADER_BYTES 8

enum icmp_kind {
    ICMP_KIND_OTHER, /* Also a packet that is not ICMP. */
    ICMP_KIND_ECHO_REQUEST,
    ICMP_KIND_ECHO_REPLY,
    ICMP_KIND_ERROR, /* The payload quotes the packet that has caused the error. */
    ICMP_KIND_NEIGHBOUR_SOLICITATION,
};

/* IPv4 addresses are in their mapped form, and numbers are in host order. */
struct ip_packet {
    union ibv_gid source, destination;
    uint32_t size;             /* From the start of the IP header. */
    uint16_t transport_offset; /* After IPv4's options or IPv6's extension headers. */
    uint16_t payload_offset; /* After the header of TCP, UDP or ICMP, if there is such a header. */
    /* Of TCP and UDP. For an ICMP echo, both are the echo's identifier. Otherwise zero. */
    uint16_t source_port, destination_port;
    uint32_t fragment_id;
    uint8_t protocol, traffic_class, hop_limit;
    uint8_t tcp_flags;
    enum icmp_kind icmp;
    bool is_fragment;
    bool is_later_fragment; /* Such a fragment has no transport header. */
};

/*
 * Reads a packet of at most `size` bytes, and touches only the first IP_MAX_HEADERS_BYTES of them.
 * Returns false if the packet is malformed.
 */
bool ip_packet_read(struct ip_packet *packet, const uint8_t *bytes, uint32_t size);

/* Likewise reads the packet that an ICMP error quotes. `bytes` are those of the error. */
bool ip_packet_read_quoted(struct ip_packet *quoted, const struct ip_packet *error,
                           const uint8_t *bytes);

static inline bool ip_packet_is_v4(const struct ip_packet *packet)
{
    return gid_is_ipv4(&packet->source);
}

static inline bool ip_packet_is_icmp(const struct ip_packet *packet)
{
    return packet->protocol == (ip_packet_is_v4(packet) ? IPPROTO_ICMP : IPPROTO_ICMPV6);
}

static inline uint16_t ip_packet_ether_type(const struct ip_packet *packet)
{
    return ip_packet_is_v4(packet) ? ETHERTYPE_IP : ETHERTYPE_IPV6;
}

/*
 * Writes the packet's `size`, `traffic_class` and `hop_limit` into its IP header, adds
 * `id_increment` to an IPv4 identification, and renews an IPv4 header's checksum.
 */
void ip_packet_update(const struct ip_packet *packet, uint16_t id_increment, uint8_t *bytes);
