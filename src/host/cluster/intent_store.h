/*
 * Stores the intent in etcd, where it can be larger than one value may be.
 *
 * The text is cut into immutable pieces (see host/net/pieces.h), and a manifest lists the pieces in
 * order. A writer uploads the pieces that are new, replaces the manifest by compare-and-swap, and
 * then deletes the pieces that are no longer listed. Replacing the manifest is the commit, and the
 * manifest's revision is the intent's revision. A reader fetches pieces at the etcd revision at
 * which it read the manifest, so it never sees parts of two intents.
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
