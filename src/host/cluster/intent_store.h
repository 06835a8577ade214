/*
 * Reads the whole intent from etcd, and commits a new intent.
 *
 * The whole intent is one document of the piece store, and the manifest holds its reference. A
 * writer uploads the new pieces of the whole intent and of its slices. One transaction then
 * replaces the manifest by compare-and-swap, replaces the root of the slices, and wakes the hosts
 * whose slices have changed. That transaction is the commit, and its revision is the intent's
 * revision.
 *
 * The store has no lock. Its user holds the cluster's lock.
 */
#pragma once

#include "host/cluster/networks.h"
#include "host/etcd/etcd.h"

/* Caches the intent that was last read or written, so that only changed pieces are transferred. */
struct intent_store {
    const char *prefix;
    struct intent_snapshot snapshot; /* Has no document if its revision is zero. */
    json_t *names;                   /* The manifest's array of piece names. */
    json_t *texts;                   /* The pieces' contents, by hash. */
};

/*
 * The next two functions return 0; or a negative errno with the cause, leaving the cache as it was.
 */

/* Updates the cache to the newest intent in etcd. */
int intent_store_read(struct intent_store *store, struct etcd *etcd, struct reason *reason);

/* Returns -EAGAIN if the intent in etcd is no longer at `base_revision`. */
int intent_store_write(struct intent_store *store, struct etcd *etcd, uint64_t base_revision,
                       json_t *document, struct reason *reason);

void intent_store_clear(struct intent_store *store);
