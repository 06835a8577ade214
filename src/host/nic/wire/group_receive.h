/*
 * Handles the broadcast and multicast datagrams that arrive through a tunnel. Only the engine's
 * thread calls this.
 */
#pragma once

#include "host/nic/link/link.h"
#include "host/nic/verbs/directory.h"

/*
 * Records an announcement, or gives a datagram to the group's QPs on this host. The caller has
 * checked that the packet may come from `source`. Returns whether this host's gateway gets the
 * datagram too.
 */
bool group_receive(struct nic *nic, struct link *link, const struct net_location *source,
                   const struct parsed_packet *parsed);
