/* What comes in by VXLAN. For the engine's thread. */
#pragma once

#include "host/nic/link.h"

/*
 * Takes the outer headers off, and checks that the packet comes from the host that has its source.
 * Returns whether `arrived`, whose address vector is `av`, is now a packet for one QP of this host.
 * Any other has been dealt with, or counted.
 */
bool tunnel_unwrap(struct link *link, struct address_vector *av, struct parsed_packet *parsed);
