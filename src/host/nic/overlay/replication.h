/*
 * Decides which hosts get a copy of a broadcast or multicast frame, and from which hosts such a
 * frame may come. The frame may hold IP or UD.
 *
 * By default the sender's host sends every copy. In a network that uses service nodes, that host
 * sends one copy to a service node, with a flag that asks for replication. The node's copies lack
 * the flag, so a frame is replicated at most once and cannot loop. If no node is up, the sender's
 * host sends every copy again. Plain VXLAN peers always get their copies from the sender's host,
 * because a kernel would learn from a node's copy that the sender is behind that node.
 */
#pragma once

#include "host/nic/overlay/overlay.h"
#include "roce/address_vector.h"

struct replication_target {
    const union ibv_gid *host; /* Valid until the engine's turn ends. */
    bool replicates;           /* The host is a service node, and the frame needs the flag. */
};

/*
 * Finds the next host to which this host sends a frame, or returns false. Start with a `*cursor` of
 * zero. A copy of the cursor may be kept between turns. `group` is a UD datagram's destination, or
 * NULL for a frame that every host of the network gets. Only the engine's thread calls this.
 */
bool replication_next(const struct overlay *overlay, const struct carried_network *network,
                      const union ibv_gid *group, uint32_t *cursor,
                      struct replication_target *target);

/*
 * Whether a broadcast or multicast frame from `source` may arrive with `av`, whose tunnel has been
 * filled in: from the source's own host or active gateway, or from a service node. Only the
 * engine's thread calls this.
 */
bool replication_admits(const struct overlay *overlay, const struct net_location *source,
                        const struct address_vector *av);

/*
 * Returns the service node that this host uses for a network, which is this host itself if it is a
 * service node. Returns NULL if the network uses no service nodes, or if none is up. A thread other
 * than the engine's must hold the overlay's lock.
 */
const union ibv_gid *replication_choose_node(const struct overlay *overlay,
                                             const struct carried_network *network);
