/*
 * What the virtual network itself answers to an interface: ARP and neighbour discovery, pings of a
 * router's port, and a router's ICMP errors. No such frame leaves the host. Only the engine's
 * thread calls these functions, about the frame in the interface's `transmission`.
 */
#pragma once

#include "host/nic/ip/interface.h"
#include "inet/replies.h"

/* Returns whether the frame is an ARP request or a neighbour solicitation. */
bool ip_answer_neighbour_query(struct ip_interface *interface, uint32_t frame_size);

/* `bytes` are the whole packet, which has reached a router's port. */
void ip_answer_at_port(struct ip_interface *interface, const uint8_t *bytes);

/* Reports an error from the router that the path crosses after `earlier_hops` others. */
void ip_answer_with_error(struct ip_interface *interface, enum icmp_error error,
                          uint32_t earlier_hops);
