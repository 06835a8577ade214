/*
 * Stores the parts of the intent in etcd (see host/net/slices.h), so that a host can read its slice
 * without reading anything whose size grows with the cluster.
 *
 * Each part is a document of the piece store. A host's own part holds the references of its groups'
 * parts. The directory maps a host's address to the reference of the host's own part, and is a trie
 * over the hash of the address, whose nodes are documents too. KEY_SLICES holds the references of
 * the directory and of the common part. It is written in the transaction that writes the manifest,
 * so the two keys have the same revision.
 *
 * Nothing here has a lock.
 */
#pragma once

#include "host/cluster/networks.h"
#include "host/cluster/piece_store.h"

/* The newest commit. */
struct slice_head {
    struct piece_source source; /* Reads the commit's pieces, and caches nothing. */
    uint64_t revision;          /* The intent's revision, or zero if etcd has no intent. */
    /*
     * The value of KEY_SLICES. It is NULL if the intent's writer stored no slices that this daemon
     * can read, and only the whole intent is then of use.
     */
    json_t *root;
};

/* Each returned json_t is a new reference. NULL means a failure, with the cause in `reason`. */

/* Returns 0, or a negative errno with the cause. The caller releases `head->root`. */
int slice_store_read_head(const char *prefix, struct etcd *etcd, struct slice_head *head,
                          struct reason *reason);

/*
 * Returns directory entries, as an object that maps addresses to references. It has at least the
 * entries of an array of addresses, or all entries if `addresses` is NULL.
 */
json_t *slice_store_read_directory(const struct slice_head *head, const json_t *addresses,
                                   struct reason *reason);

/* Returns a hash that identifies the slice of a daemon with these addresses. */
struct piece_hash slice_store_identify(const struct slice_head *head, const json_t *directory,
                                       const json_t *addresses);

/*
 * Returns the slice of a daemon with these addresses. `*cache` holds the pieces of the previous
 * slice or is NULL, and is replaced on success.
 */
json_t *slice_store_read(const struct slice_head *head, const json_t *directory,
                         const json_t *addresses, json_t **cache, struct reason *reason);

/*
 * Uploads the parts of an intent, and returns the value for KEY_SLICES. Adds every host's entry to
 * `directory`. A failure is recorded in the writer.
 */
json_t *slice_store_write(struct piece_writer *writer, json_t *document, json_t *directory);
