/*
 * Which packets from another daemon are authentic and fresh. For the engine's thread.
 *
 * A right tag shows who sent a packet, but not when. So a receiver accepts a sender's incarnation
 * only once that incarnation has answered a random challenge, and from then on accepts each later
 * sequence number once. Neither end stores anything or reads a clock of the day, and a sender never
 * waits for its receiver. Babel's MAC authentication (RFC 8967) works in the same way.
 */
#pragma once

#include "host/nic/link/link.h"

/*
 * Checks a packet from the peer's address, and takes its trailer off. Returns whether the rest is
 * an authentic and fresh packet of a virtual network. Any other has been dealt with, or counted.
 */
bool tunnel_auth_admit(struct link *link, struct tunnel_peer *peer, struct parsed_packet *parsed);

/* Call when the overlay has another keyring, or none. New peers are then challenged. */
void tunnel_auth_restart(struct overlay *overlay);
