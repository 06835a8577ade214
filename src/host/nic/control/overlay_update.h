/* Puts a new table of virtual networks in force, with the socket and the keys that the table needs.
 */
#pragma once

#include "host/nic/verbs/directory.h"

/* A table that is ready to be put in force. */
struct overlay_update {
    const struct net_table *table;
    struct link *link;
    struct udp_socket socket; /* Its descriptor is negative if it could not be opened. */
    struct keyring *keyring;
};

/*
 * One thread at a time calls these. The first opens the socket that the table needs, reads the
 * secret if the table has the first tunnel to a daemon, and returns 0 or a negative errno with the
 * cause. One of the others must follow, and either may after a failure.
 */
int overlay_update_prepare(struct nic *nic, const struct net_table *table, const char *secret_path,
                           struct overlay_update *update, struct reason *reason);
void overlay_update_abandon(struct overlay_update *update);
/* When it returns, the former table is unused, and each QP that this one forbids has failed. */
void overlay_update_install(struct nic *nic, struct overlay_update *update);
