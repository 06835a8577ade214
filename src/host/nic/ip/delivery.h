/*
 * Delivers IP packets to the interfaces of this host, whether the packets come from a tunnel or
 * from another interface. Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/ip/interface.h"
#include "host/nic/link/link.h"

/* Whether the address stands for many endpoints of the network: broadcast or multicast. */
bool ip_is_group_address(const struct carried_network *network, const union ibv_gid *address);

/* Returns the address from which the MAC address of a packet to a group follows. */
static inline union ibv_gid ip_group_addressee(const struct ip_packet *packet)
{
    return gid_is_multicast(&packet->destination) ? packet->destination
                                                  : gid_from_ipv4(INADDR_BROADCAST);
}

/* A whole packet, of at most IP_MAX_MTU_BYTES, whose source has been checked. */
struct ip_arrival {
    struct ip_packet packet;
    const uint8_t *bytes; /* From the IP header on. */
    bool is_verified;     /* As in struct ip_slot. */
    bool is_from_tunnel;  /* No sender's turn pays for the delivery, so the receiver pays. */
};

/* Returns the interface that has admitted the packet, or NULL. */
struct ip_interface *ip_deliver(struct nic *nic, const struct net_path *path,
                                const struct ip_arrival *arrival);

/* Delivers to each interface of the network that the rules allow, except to the sender's. */
void ip_deliver_to_group(struct nic *nic, uint32_t network, const struct ip_arrival *arrival);

/*
 * Handles a VXLAN packet that is not RoCE, after any authentication. Returns false, having done
 * nothing, unless the inner frame is an IP packet.
 */
bool ip_deliver_from_tunnel(struct nic *nic, struct link *link, const struct parsed_packet *parsed);

/*
 * Whether the packet is addressed to RoCEv2's UDP port. Such a packet never passes as IP traffic,
 * because the receiving host would take the packet for a QP's.
 */
static inline bool ip_is_roce(const struct ip_packet *packet)
{
    return packet->protocol == IPPROTO_UDP && packet->destination_port == ROCE_UDP_PORT;
}
