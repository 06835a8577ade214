#include "host/cluster/intent_store.h"

#include <errno.h>

#include "host/cluster/cluster_keys.h"
#include "host/cluster/slice_store.h"
#include "host/etcd/keys.h"

/* One change of the intent, from its uploads to its commit. */
struct commit {
    struct piece_writer writer;
    uint64_t base_revision;
    json_t *manifest, *root;
    json_t *wakes; /* The operations that wake hosts, and are not sent yet. */
};

void intent_store_clear(struct intent_store *store)
{
    json_decref(store->snapshot.document);
    json_decref(store->names);
    json_decref(store->texts);
    *store = (struct intent_store){.prefix = store->prefix};
}

/* Replaces `store` by `next`, or frees `next` if there is an error. Returns `error`. */
static int replace_unless_error(struct intent_store *store, struct intent_store *next, int error)
{
    intent_store_clear(error ? next : store);
    if (!error)
        *store = *next;
    return error;
}

static int read_manifest(const json_t *pair, struct intent_store *next, struct reason *reason)
{
    json_t *manifest = etcd_value_of(pair);
    json_int_t version = json_integer_value(json_object_get(manifest, "version"));

    next->names = json_incref(json_object_get(manifest, "pieces"));
    json_decref(manifest);
    if (version == CLUSTER_FORMAT_VERSION)
        return 0;
    return reason_set(reason, -EPROTO,
                      "the intent in etcd has format version %lld, and this daemon reads %d",
                      version, CLUSTER_FORMAT_VERSION);
}

/* `revision` is the revision at which etcd gave the manifest. */
static int read_document(const struct intent_store *store, struct intent_store *next,
                         struct etcd *etcd, uint64_t revision, struct reason *reason)
{
    if (json_equal(next->names, store->names)) {
        next->texts = json_incref(store->texts);
        next->snapshot.document = json_incref(store->snapshot.document);
        return 0;
    }
    next->texts = json_object();
    next->snapshot.document = piece_store_read_one(
        &(struct piece_source){store->prefix, etcd, revision, store->texts, next->texts},
        next->names, reason);
    intent_respell_stored(next->snapshot.document);
    return next->snapshot.document ? 0 : -EIO;
}

int intent_store_read(struct intent_store *store, struct etcd *etcd, struct reason *reason)
{
    json_t *response = etcd_call(etcd, "kv/range", etcd_key(store->prefix, KEY_MANIFEST), reason);
    const json_t *pair = etcd_first_pair(response);
    struct intent_store next = {store->prefix,
                                .snapshot.revision = etcd_number(pair, "mod_revision")};
    int error = response ? 0 : -EIO;

    if (next.snapshot.revision && !(error = read_manifest(pair, &next, reason)))
        error = read_document(store, &next, etcd, etcd_revision_of(response), reason);
    json_decref(response);
    return replace_unless_error(store, &next, error);
}

static void add_wake(struct commit *commit, const char *folder, const char *name)
{
    char key[ETCD_KEY_SIZE];

    snprintf(key, sizeof(key), "%s%s", folder, name);
    json_array_append_new(commit->wakes,
                          etcd_put(etcd_key(commit->writer.prefix, key),
                                   json_pack("{s:i}", "version", SLICES_FORMAT_VERSION)));
}

/* Wakes the hosts whose entries differ between the base's directory and the new directory. */
static void plan_wakes(struct commit *commit, const struct slice_head *base, json_t *directory)
{
    bool keeps_common =
        json_equal(json_object_get(base->root, "common"), json_object_get(commit->root, "common"));
    json_t *old =
        keeps_common ? slice_store_read_directory(base, NULL, &(struct reason){""}) : NULL;
    const char *address;
    json_t *entry;

    if (!old) {
        add_wake(commit, KEY_WAKE_ALL, "");
        return;
    }
    json_object_foreach (directory, address, entry) {
        if (!json_equal(entry, json_object_get(old, address)))
            add_wake(commit, KEYS_WAKE, address);
    }
    json_object_foreach (old, address, entry) {
        if (!json_object_get(directory, address))
            add_wake(commit, KEYS_WAKE, address);
    }
    json_decref(old);
}

/* Fills a transaction's array of operations with wakes, and returns the array. */
static json_t *take_wakes(struct commit *commit, json_t *operations)
{
    for (size_t left = json_array_size(commit->wakes);
         left && json_array_size(operations) < ETCD_MAX_OPERATIONS; left--) {
        json_array_append(operations, json_array_get(commit->wakes, left - 1));
        json_array_remove(commit->wakes, left - 1);
    }
    return operations;
}

/* Sends the wakes that did not fit the commit. A host that misses its wake looks within 10 s. */
static void wake_the_rest(struct commit *commit)
{
    for (bool is_sent = true; is_sent && json_array_size(commit->wakes);) {
        json_t *response = etcd_call(
            commit->writer.etcd, "kv/txn",
            json_pack("{s:o}", "success", take_wakes(commit, json_array())), &(struct reason){""});

        is_sent = response;
        json_decref(response);
    }
}

static int upload(struct commit *commit, const struct intent_store *store,
                  struct intent_store *next)
{
    struct piece_writer *writer = &commit->writer;
    json_t *directory = json_object();
    struct slice_head base;

    writer->error = slice_store_read_head(writer->prefix, writer->etcd, &base, writer->reason);
    /* A writer that stores no slices deletes the other pieces without regard to KEY_WRITER. */
    piece_writer_begin(writer, commit->base_revision, base.root ? NULL : store->names);
    next->names = piece_writer_add(writer, next->snapshot.document, next->texts);
    commit->root = slice_store_write(writer, next->snapshot.document, directory);
    /* The id tells this manifest from the manifest of another writer with the same intent. */
    commit->manifest = json_pack("{s:i, s:O, s:I}", "version", CLUSTER_FORMAT_VERSION, "pieces",
                                 next->names, "writer", (json_int_t)writer->id);
    if (piece_writer_flush(writer) == 0)
        plan_wakes(commit, &base, directory);
    json_decref(directory);
    json_decref(base.root);
    return writer->error;
}

static int replace_manifest(struct commit *commit, uint64_t *revision, struct reason *reason)
{
    const char *prefix = commit->writer.prefix;
    json_t *operations =
        json_pack("[o, o]", etcd_put(etcd_key(prefix, KEY_MANIFEST), json_incref(commit->manifest)),
                  etcd_put(etcd_key(prefix, KEY_SLICES), json_incref(commit->root)));
    struct reason cause;
    json_t *response = etcd_call(
        commit->writer.etcd, "kv/txn",
        json_pack("{s:[o], s:o, s:[{s:o}]}", "compare",
                  etcd_compare(etcd_key(prefix, KEY_MANIFEST), "EQUAL", commit->base_revision),
                  "success", take_wakes(commit, operations), "failure", "request_range",
                  etcd_key(prefix, KEY_MANIFEST)),
        &cause);
    json_t *found = etcd_value_of(etcd_pair_in(response, 0));
    int error = 0;

    if (!response)
        error =
            reason_set(reason, -EIO,
                       "%.250s; 'fairverbs net show' will tell whether it was applied", cause.text);
    else if (json_is_true(json_object_get(response, "succeeded")))
        *revision = etcd_revision_of(response);
    /* The request was retried: a member committed it, and failed before responding. */
    else if (json_equal(found, commit->manifest))
        *revision = etcd_number(etcd_pair_in(response, 0), "mod_revision");
    else
        error = -EAGAIN;
    json_decref(found);
    json_decref(response);
    return error;
}

int intent_store_write(struct intent_store *store, struct etcd *etcd, uint64_t base_revision,
                       json_t *document, struct reason *reason)
{
    struct intent_store next = {
        store->prefix, {.document = json_incref(document)}, .texts = json_object()};
    struct commit commit = {
        {store->prefix, etcd, .reason = reason}, base_revision, .wakes = json_array()};
    int error = store->snapshot.revision != base_revision ? -EAGAIN : upload(&commit, store, &next);

    if (!error)
        error = replace_manifest(&commit, &next.snapshot.revision, reason);
    if (error == -EAGAIN)
        reason_set(reason, error, "another change has come between; look at it, and apply again");
    if (!error)
        wake_the_rest(&commit);
    piece_writer_end(&commit.writer, next.snapshot.revision);
    json_decref(commit.manifest);
    json_decref(commit.root);
    json_decref(commit.wakes);
    return replace_unless_error(store, &next, error);
}
