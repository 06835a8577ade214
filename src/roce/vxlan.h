/*
 * Encapsulates RoCEv2 in VXLAN (RFC 7348): the VXLAN header, and the inner Ethernet, IP and UDP
 * headers. `network` is the VNI. Pure functions, and the readers take untrusted bytes.
 */
#pragma once

#include "roce/ethernet.h"
#include "roce/ip.h"

#define VXLAN_HEADER_BYTES 8
#define VXLAN_FRAME_BYTES (VXLAN_HEADER_BYTES + ETH_HLEN)
#define VXLAN_MAX_PREFIX_BYTES (VXLAN_FRAME_BYTES + IPV6_HEADER_BYTES + UDP_HEADER_BYTES)
#define VXLAN_ARP_BYTES (VXLAN_HEADER_BYTES + ETHERNET_ARP_BYTES)
#define VXLAN_CHALLENGE_BYTES (VXLAN_FRAME_BYTES + 32)

struct vxlan_nonce {
    uint8_t bytes[16];
};

/*
 * Two daemons exchange these nonces to prove that their packets are not replays. Either may be
 * zero.
 */
struct vxlan_challenge {
    struct vxlan_nonce question, answer;
};

static inline uint32_t vxlan_prefix_size(const union ibv_gid *address)
{
    return VXLAN_FRAME_BYTES + UDP_HEADER_BYTES +
           (IN6_IS_ADDR_V4MAPPED(address->raw) ? IPV4_HEADER_BYTES : IPV6_HEADER_BYTES);
}

/* Writes only the VXLAN header, and returns where the Ethernet frame goes. */
uint8_t *vxlan_write_header(uint32_t network, uint8_t *to);

/* Returns the inner frame's EtherType, or zero if the bytes are too short or have no VNI. */
uint16_t vxlan_read_type(const uint8_t *bytes, uint32_t size, uint32_t *network);

/* Writes the headers that precede a packet, whose `size` runs from its BTH to its ICRC. */
void vxlan_write(uint32_t network, const struct ip_fields *inner, uint32_t size, uint8_t *to);

/*
 * Returns the offset of the BTH, or zero unless the bytes are one whole RoCEv2 packet with a VNI.
 */
uint32_t vxlan_read(const uint8_t *bytes, uint32_t size, uint32_t *network,
                    struct ip_fields *inner);

/*
 * Returns whether the bytes are an IP packet of any protocol, with a VNI and a broadcast or
 * multicast MAC address. Only the addresses in `inner` are meaningful.
 */
bool vxlan_read_group_frame(const uint8_t *bytes, uint32_t size, uint32_t *network,
                            struct ip_fields *inner);

/*
 * A flag of the VXLAN header, which RFC 7348 reserves, asks a service node to replicate the frame.
 * Only daemons send the flag, and only to daemons.
 */
#define VXLAN_REPLICATE 0x02

static inline bool vxlan_asks_to_replicate(const uint8_t *header)
{
    return *header & VXLAN_REPLICATE;
}

static inline void vxlan_set_replicate(uint8_t *header, bool replicates)
{
    *header = (*header & ~VXLAN_REPLICATE) | (replicates ? VXLAN_REPLICATE : 0);
}

/*
 * Returns whether the bytes are an ARP request. If so, `inner->source` asks for
 * `inner->destination`.
 */
bool vxlan_read_arp(const uint8_t *bytes, uint32_t size, uint32_t *network,
                    struct ip_fields *inner);

/* Writes the ARP reply from `inner->source` to `inner->destination`. */
void vxlan_write_arp(uint32_t network, const struct ip_fields *inner, uint8_t to[VXLAN_ARP_BYTES]);

/* A challenge is a frame with a local experimental EtherType and VNI 0, which no network has. */
void vxlan_write_challenge(const struct vxlan_challenge *challenge,
                           uint8_t to[VXLAN_CHALLENGE_BYTES]);
bool vxlan_read_challenge(const uint8_t *bytes, uint32_t size, struct vxlan_challenge *challenge);
