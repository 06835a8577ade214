/* RoCEv2 in VXLAN (RFC 7348): its header, and the Ethernet, IP and UDP headers inside. */
#pragma once

#include "roce/ip.h"

#define VXLAN_FRAME_BYTES (8 + 14)
#define VXLAN_LARGEST_PREFIX_BYTES (VXLAN_FRAME_BYTES + IPV6_HEADER_BYTES + UDP_HEADER_BYTES)
#define VXLAN_ARP_BYTES (VXLAN_FRAME_BYTES + 28)
#define VXLAN_CHALLENGE_BYTES (VXLAN_FRAME_BYTES + 32)

struct vxlan_nonce {
    uint8_t bytes[16];
};

/* What two daemons exchange to learn that the other's packets are fresh. Either may be zero. */
struct vxlan_challenge {
    struct vxlan_nonce question, answer;
};

static inline uint32_t vxlan_prefix_size(const union ibv_gid *address)
{
    return VXLAN_FRAME_BYTES + UDP_HEADER_BYTES +
           (IN6_IS_ADDR_V4MAPPED(address->raw) ? IPV4_HEADER_BYTES : IPV6_HEADER_BYTES);
}

/* Writes all that goes before a packet of `size` bytes, from BTH to ICRC. */
void vxlan_write(uint32_t network, const struct ip_fields *inner, uint32_t size, uint8_t *to);

/* Returns where the packet starts; or zero, unless it is one whole RoCEv2 packet in a network. */
uint32_t vxlan_read(const uint8_t *bytes, uint32_t size, uint32_t *network,
                    struct ip_fields *inner);

/* Whether it is an ARP request, which `source` makes for `destination`. */
bool vxlan_read_arp(const uint8_t *bytes, uint32_t size, uint32_t *network,
                    struct ip_fields *inner);

/* The answer that `source` gives to `destination`. */
void vxlan_write_arp(uint32_t network, const struct ip_fields *inner, uint8_t to[VXLAN_ARP_BYTES]);

/* A challenge is an Ethernet frame of a type for local use, with the VNI 0, which no network has.
 */
void vxlan_write_challenge(const struct vxlan_challenge *challenge,
                           uint8_t to[VXLAN_CHALLENGE_BYTES]);
bool vxlan_read_challenge(const uint8_t *bytes, uint32_t size, struct vxlan_challenge *challenge);
