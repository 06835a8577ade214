/*
 * Stores JSON documents in etcd, where a document can be larger than one value may be.
 *
 * A document's text is cut into immutable pieces (see host/net/pieces.h), and the array of the
 * pieces' names is the document's reference. A piece's name is its hash and a random number that
 * its first writer chose. A writer uploads only the pieces that etcd lacks, commits references to
 * them, and then deletes every other piece. A reader fetches pieces at the etcd revision at which
 * it read their reference, so it never sees parts of two commits.
 *
 * Nothing here has a lock.
 */
#pragma once

#include "host/etcd/etcd.h"

/* Where to read pieces, and the texts that need not be read again. */
struct piece_source {
    const char *prefix;
    struct etcd *etcd;
    uint64_t revision;
    json_t *cached; /* Texts by their hashes, or NULL. */
    json_t *used;   /* Unless this is NULL, each text that a read needs is added to it. */
};

/* Returns an array with the document of each reference in an array, or NULL with the cause. */
json_t *piece_store_read(const struct piece_source *source, const json_t *references,
                         struct reason *reason);

/* Returns one document, or NULL with the cause. */
json_t *piece_store_read_one(const struct piece_source *source, json_t *reference,
                             struct reason *reason);

struct piece_writer {
    const char *prefix;
    struct etcd *etcd;
    struct reason *reason;
    int error; /* The first failure, whose cause is in `reason`. Later calls do nothing. */
    uint32_t id;
    json_t *unused;   /* The set of names that etcd had at the start, and no document needs. */
    json_t *reusable; /* The names of the pieces that need no upload, by their hashes. */
    json_t *puts;     /* Uploads that are not sent yet. */
    size_t put_bytes;
};

/*
 * Starts a change of the intent at `base_revision`, with the error -EAGAIN if that is no longer the
 * manifest's revision. If `only_reusable` is an array, no piece is reused but those that it names.
 * Call piece_writer_end() in any case.
 */
void piece_writer_begin(struct piece_writer *writer, uint64_t base_revision,
                        const json_t *only_reusable);

/*
 * Returns a new reference for the document, or NULL after a failure. Unless `texts` is NULL, it
 * receives the pieces, as the cache of a `struct piece_source`.
 */
json_t *piece_writer_add(struct piece_writer *writer, const json_t *document, json_t *texts);

/* Finishes the uploads, and returns the writer's error. */
int piece_writer_flush(struct piece_writer *writer);

/*
 * Releases the writer. If the writer has committed, as `revision`, deletes the unused pieces first.
 * `revision` is zero otherwise.
 */
void piece_writer_end(struct piece_writer *writer, uint64_t revision);
