/*
 * Sends the copies of frames that this host replicates for others: as a service node, and as a
 * gateway whose physical peers multicast. overlay/replication.h names the hosts that get a copy.
 *
 * A frame waits in a queue of its sender's account. The queues are served fairly by the work of
 * their copies, and an account may hold no more frames than remain free, so a flood delays and
 * drops only the flooding account's frames. While the engine has tenants to serve or packets to
 * read, replication gets at most half of the engine's time.
 */
#pragma once

#include "host/nic/link/link.h"

/* The largest VXLAN packet that is replicated, without its trailer. A jumbo frame fits. */
#define REPLICATOR_MAX_BYTES 9300

/* Any thread but the engine's calls these two. Returns 0, or a negative errno with the cause. */
int replicator_create(struct replicator **created, struct link *link, struct reason *reason);
/* The replicator must have been stopped, or never used. Takes NULL. */
void replicator_free(struct replicator *replicator);

/* Only the engine's thread calls the functions below. */

void replicator_stop(struct replicator *replicator);

/*
 * Queues an authentic packet that asks for replication, if its sender may ask that of this host.
 * Otherwise counts the packet, and returns false.
 */
bool replicator_receive(struct link *link, const struct address_vector *av, const uint8_t *bytes,
                        uint32_t size);
