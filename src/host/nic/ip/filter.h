/*
 * Applies the rules of a path to IP packets. The rules decide about requests, and a reply passes if
 * its request has passed. The interfaces at both ends of a path filter, each with its own table of
 * flows, so no tenant can displace the flows of another. Only the engine's thread calls this.
 */
#pragma once

#include "host/nic/ip/interface.h"

/*
 * Returns whether the packet may pass. `bytes` start at the IP header. For a broadcast or multicast
 * packet, `path` leads to the one receiver that is being considered.
 */
bool ip_filter_admits(struct ip_interface *interface, const struct net_path *path,
                      const struct ip_packet *packet, const uint8_t *bytes);

/*
 * Records a broadcast or multicast packet that the interface sends, which any receiver may answer.
 */
void ip_filter_note_group_request(struct ip_interface *interface, const struct ip_packet *packet);
