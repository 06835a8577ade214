/*
 * Builds the IP and UDP headers that carry a packet. A UDP socket hides them, but the ICRC, VXLAN
 * and captures need their bytes. Pure functions.
 */
#pragma once

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdbool.h>

#define IPV4_HEADER_BYTES 20
#define IPV6_HEADER_BYTES 40
#define UDP_HEADER_BYTES 8

/* The low two bits of a traffic class. */
#define ECN_MASK 3
#define ECN_CAPABLE 2
#define ECN_CONGESTED 3

/* IPv4 addresses are in their mapped form, and ports in host order. */
struct ip_fields {
    union ibv_gid source, destination;
    uint16_t source_port, destination_port;
    uint16_t identification; /* IPv4 only. */
    uint8_t traffic_class, hop_limit;
    uint32_t flow_label; /* IPv6 only. */
};

static inline bool ip_is_v4(const struct ip_fields *fields)
{
    return IN6_IS_ADDR_V4MAPPED(fields->source.raw) &&
           IN6_IS_ADDR_V4MAPPED(fields->destination.raw);
}

static inline uint32_t ip_header_size(const struct ip_fields *fields)
{
    return ip_is_v4(fields) ? IPV4_HEADER_BYTES : IPV6_HEADER_BYTES;
}

/* Each writes a header for a packet of `size` bytes, from BTH to ICRC, and returns its own size. */
uint32_t ip_write_header(const struct ip_fields *fields, uint32_t size, uint8_t *to);
/* The UDP checksum is zero, as RoCE NICs send it. */
uint32_t ip_write_udp_header(const struct ip_fields *fields, uint32_t size, uint8_t *to);
