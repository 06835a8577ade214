/*
 * Puts a new table of virtual networks in force, with the socket and the keys that the table needs.
 * One thread at a time calls these functions, and never the engine's thread.
 */
#pragma once

#include "host/nic/link/link.h"
#include "host/nic/verbs/directory.h"

/* A table that is ready to be put in force. */
struct overlay_update {
    const struct net_table *table;
    struct link *link;
    /* A new VXLAN socket. The descriptor is negative if no socket was opened. */
    struct udp_socket socket;
    struct keyring *keyring;
    struct replicator *replicator; /* A new replicator, or NULL. */
    bool keeps_replicator;         /* The overlay's replicator stays in use. */
    bool lacks_members;            /* The host starts to need announcements that it has not had. */
};

/*
 * Opens the socket that the table needs, and reads the secret if the table has the host's first
 * tunnel to a daemon. Returns 0, or a negative errno with the cause. Even after a failure, the
 * caller must then either abandon or install the update.
 */
int overlay_update_prepare(struct nic *nic, const struct net_table *table, const char *secret_path,
                           struct overlay_update *update, struct reason *reason);
void overlay_update_abandon(struct overlay_update *update);

/*
 * When this returns, the old table is no longer in use, and every QP that the new table forbids has
 * failed.
 */
void overlay_update_install(struct nic *nic, struct overlay_update *update);
