/*
 * The Ethernet frames of a virtual network. A MAC address follows from an IP address, so no host
 * ever learns a MAC address. These are pure functions, and the readers take untrusted bytes.
 */
#pragma once

#include <infiniband/verbs.h>
#include <net/ethernet.h>
#include <stdbool.h>

#define ETHERNET_ARP_BYTES (ETH_HLEN + 28)

struct mac_address {
    uint8_t bytes[ETH_ALEN];
};

/*
 * A multicast group and 255.255.255.255 have their standard MAC addresses. Any other address has
 * the locally administered prefix 02:76, followed by the IP address's last four bytes.
 */
struct mac_address ethernet_address_of(const union ibv_gid *address);

/* Writes a frame's header, and returns where the payload goes. */
uint8_t *ethernet_write(const union ibv_gid *from, const union ibv_gid *to, uint16_t type,
                        uint8_t *frame);

/* Returns the frame's EtherType, or zero if the frame is too short. */
uint16_t ethernet_read_type(const uint8_t *frame, uint32_t size);

/* Returns whether the frame is an ARP request, in which `asker` asks for `target`. */
bool ethernet_read_arp(const uint8_t *frame, uint32_t size, union ibv_gid *asker,
                       union ibv_gid *target);

/* Writes the ARP reply from `target` to `asker`, and returns the frame's size. */
uint32_t ethernet_write_arp(const union ibv_gid *target, const union ibv_gid *asker,
                            uint8_t *frame);
