/*
 * The intent in etcd: its text in pieces that never change, and a manifest that lists them.
 * Changing the manifest is the commit, and its revision is the intent's. For one thread at a time.
 */
#pragma once

#include "host/cluster/networks.h"
#include "host/etcd/etcd.h"

/* It holds what was last read or written, so that only other pieces have to move. */
struct intent_store {
    const char *prefix;
    struct intent_snapshot snapshot; /* With no revision, it has no document. */
    json_t *names;                   /* The manifest's. */
    json_t *texts;                   /* By hash. */
};

/* Each of these returns 0, or a negative errno with the cause. */

/* Catches up. */
int intent_store_read(struct intent_store *store, struct etcd *etcd, struct reason *reason);

/* Returns -EAGAIN unless the intent is still at `base_revision`. */
int intent_store_write(struct intent_store *store, struct etcd *etcd, uint64_t base_revision,
                       json_t *document, struct reason *reason);

void intent_store_clear(struct intent_store *store);
