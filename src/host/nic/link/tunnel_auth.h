/*
 * Decides which packets from another daemon are authentic and fresh. Only the engine's thread calls
 * these functions.
 *
 * A valid tag shows who sent a packet, but not when. So a receiver accepts a sender's incarnation
 * only after that incarnation has answered a random challenge, and from then on accepts each later
 * sequence number once. Neither end stores anything on disk or needs the time of day, and a sender
 * never waits for its receiver. Babel's MAC authentication (RFC 8967) works in the same way.
 */
#pragma once

#include "host/nic/link/link.h"

/*
 * Checks a packet from the peer's address, and removes the trailer. Returns whether the rest is an
 * authentic and fresh packet of a virtual network. Any other packet has been handled or counted.
 */
bool tunnel_auth_admit(struct link *link, struct tunnel_peer *peer, struct parsed_packet *parsed);

/*
 * Call this when the overlay's keyring has been replaced or removed. New peers are then challenged.
 */
void tunnel_auth_restart(struct overlay *overlay);

/*
 * Signs and sends a frame that is for the peer's daemon itself. `bytes` needs room for the trailer.
 * The frame leaves from the link's VXLAN socket, so frames for dead hosts delay no tenant's packet.
 */
void tunnel_auth_send(struct link *link, struct tunnel_peer *peer, uint8_t *bytes, uint32_t size);
