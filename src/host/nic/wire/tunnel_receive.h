/*
 * Decapsulates and checks the VXLAN packets that a link receives. Only the engine's thread calls
 * this.
 */
#pragma once

#include "host/nic/link/link.h"
#include "host/nic/verbs/directory.h"

/*
 * Removes the outer headers, and checks that the packet comes from the host that owns its source
 * address. Returns whether `parsed`, whose address vector is `av`, is a packet for one QP of this
 * host. Any other packet has been handled or counted.
 */
bool tunnel_receive(struct nic *nic, struct link *link, struct address_vector *av,
                    struct parsed_packet *parsed);
