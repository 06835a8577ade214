#include "host/cluster/intent_store.h"

#include <errno.h>
#include <stdlib.h>

#include "base/json_text.h"
#include "host/cluster/cluster_keys.h"
#include "host/etcd/keys.h"
#include "host/net/pieces.h"
#include "ipc/document.h"

/*
 * etcd accepts 1.5 MiB and 128 operations in a request, and its gateway's responses are limited to
 * 4 MiB.
 */
#define PIECES_PER_REQUEST 5
#define DELETIONS_PER_REQUEST 100

/*
 * A piece's name is its hash and a random number that its writer chose. Two writers therefore never
 * share a key, and one writer's cleanup cannot delete the other's new piece.
 */
static json_t *key_of(const struct intent_store *store, const json_t *name)
{
    char key[ETCD_KEY_SIZE];

    snprintf(key, sizeof(key), KEYS_PIECES "%s", json_string_value(name));
    return etcd_key(store->prefix, key);
}

static json_t *find_by_hash(const json_t *object, const json_t *name)
{
    return json_object_getn(object, json_string_value(name), PIECE_HASH_DIGITS);
}

static int set_by_hash(json_t *object, const json_t *name, json_t *value)
{
    return json_object_setn_new(object, json_string_value(name), PIECE_HASH_DIGITS, value);
}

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

static const json_t *first_pair(const json_t *range)
{
    return json_array_get(json_object_get(range, "kvs"), 0);
}

static const json_t *pair_in(const json_t *transaction, size_t index)
{
    return first_pair(json_object_get(
        json_array_get(json_object_get(transaction, "responses"), index), "response_range"));
}

static json_t *transact(struct etcd *etcd, json_t *operations, struct reason *reason)
{
    return etcd_call(etcd, "kv/txn", json_pack("{s:o}", "success", operations), reason);
}

static bool matches_hash(const json_t *text, const json_t *name)
{
    return json_string_length(text) &&
           strncmp(piece_cut(json_string_value(text), json_string_length(text)).hash,
                   json_string_value(name), PIECE_HASH_DIGITS) == 0;
}

/* Reads the pieces as of `revision`, because a later writer may have deleted them since. */
static int fetch_pieces(struct intent_store *next, struct etcd *etcd, const json_t *names,
                        uint64_t revision, struct reason *reason)
{
    json_t *operations = json_array(), *name;
    size_t i;

    json_array_foreach (names, i, name) {
        json_t *range = key_of(next, name);

        json_object_set_new(range, "revision", json_integer((json_int_t)revision));
        json_array_append_new(operations, json_pack("{s:o}", "request_range", range));
    }

    json_t *response = transact(etcd, operations, reason);
    int error = response ? 0 : -EIO;
    for (i = 0; !error && i < json_array_size(names); i++) {
        name = json_array_get(names, i);
        set_by_hash(next->texts, name, etcd_decode(json_object_get(pair_in(response, i), "value")));
        if (!matches_hash(find_by_hash(next->texts, name), name))
            error = reason_set(reason, -EBADMSG, "etcd has lost piece %.100s of the intent",
                               json_string_value(name));
    }
    json_decref(response);
    return error;
}

static int collect_pieces(const struct intent_store *store, struct intent_store *next,
                          struct etcd *etcd, uint64_t revision, struct reason *reason)
{
    json_t *missing = json_array();
    size_t count = json_array_size(next->names);
    int error = 0;

    for (size_t i = 0; !error && i < count; i++) {
        json_t *name = json_array_get(next->names, i);

        if (json_string_length(name) < PIECE_HASH_DIGITS)
            error = reason_set(reason, -EBADMSG, "the manifest in etcd is damaged");
        else if (find_by_hash(store->texts, name))
            set_by_hash(next->texts, name, json_incref(find_by_hash(store->texts, name)));
        else
            json_array_append(missing, name);
        if (!error && json_array_size(missing) >= (i + 1 == count ? 1 : PIECES_PER_REQUEST)) {
            error = fetch_pieces(next, etcd, missing, revision, reason);
            json_array_clear(missing);
        }
    }
    json_decref(missing);
    return error;
}

static int parse_pieces(struct intent_store *next, struct reason *reason)
{
    char *whole = NULL;
    size_t size = 0, i;
    json_t *name;

    /* A manifest can list one piece any number of times. */
    json_array_foreach (next->names, i, name)
        size += json_string_length(find_by_hash(next->texts, name));
    if (size > DOCUMENT_MAX_STORED_BYTES)
        return reason_set(reason, -EFBIG, "the intent in etcd is over the limit of 1 GiB");

    FILE *stream = open_memstream(&whole, &size);
    if (!stream)
        return reason_set(reason, -ENOMEM, "the daemon is out of memory");
    json_array_foreach (next->names, i, name) {
        const json_t *text = find_by_hash(next->texts, name);

        if (text)
            fwrite(json_string_value(text), 1, json_string_length(text), stream);
    }
    fclose(stream);
    next->snapshot.document = json_text_parse(whole, size, JSON_TEXT_ANY_COUNT, reason);
    intent_respell_stored(next->snapshot.document);
    free(whole);
    return next->snapshot.document ? 0 : -EBADMSG;
}

static int read_manifest(const json_t *pair, struct intent_store *next, struct reason *reason)
{
    json_t *manifest = etcd_value_of(pair);
    json_int_t version = json_integer_value(json_object_get(manifest, "version"));

    next->names = json_incref(json_object_get(manifest, "pieces"));
    next->texts = json_object();
    json_decref(manifest);
    if (version == CLUSTER_FORMAT_VERSION)
        return 0;
    return reason_set(reason, -EPROTO,
                      "the intent in etcd has format version %lld, and this daemon reads %d",
                      version, CLUSTER_FORMAT_VERSION);
}

int intent_store_read(struct intent_store *store, struct etcd *etcd, struct reason *reason)
{
    json_t *response = etcd_call(etcd, "kv/range", etcd_key(store->prefix, KEY_MANIFEST), reason);
    struct intent_store next = {
        store->prefix, .snapshot.revision = etcd_number(first_pair(response), "mod_revision")};
    int error = response ? 0 : -EIO;

    if (!error && next.snapshot.revision)
        error = read_manifest(first_pair(response), &next, reason);
    if (json_equal(next.names, store->names))
        next.snapshot.document = json_incref(store->snapshot.document);
    if (!error)
        error = collect_pieces(store, &next, etcd, etcd_revision_of(response), reason);
    if (!error && next.snapshot.revision && !next.snapshot.document)
        error = parse_pieces(&next, reason);
    json_decref(response);
    return replace_unless_error(store, &next, error);
}

/* Executes the operations in one transaction, and empties the array. */
static int flush_operations(struct etcd *etcd, json_t *operations, struct reason *reason)
{
    if (!json_array_size(operations))
        return 0;

    json_t *response = transact(etcd, json_incref(operations), reason);
    json_array_clear(operations);
    json_decref(response);
    return response ? 0 : -EIO;
}

/* Cuts the text into the pieces of `next`, and uploads those that the current manifest lacks. */
static int upload_pieces(const struct intent_store *store, struct intent_store *next,
                         struct etcd *etcd, const char *text, struct reason *reason)
{
    json_t *stored = json_object(), *puts = json_array(), *name;
    uint32_t writer = arc4random();
    size_t i;
    int error = 0;

    json_array_foreach (store->names, i, name)
        set_by_hash(stored, name, json_incref(name));
    for (size_t left = strlen(text); !error && left;) {
        struct piece piece = piece_cut(text, left);

        if (!(name = json_object_get(stored, piece.hash))) {
            json_object_set_new(stored, piece.hash,
                                name = json_sprintf("%s-%08x", piece.hash, writer));

            json_t *put = key_of(store, name);
            json_object_set_new(put, "value", etcd_encode(text, piece.size));
            error = json_array_append_new(puts, json_pack("{s:o}", "request_put", put));
        }
        if (error || json_array_append(next->names, name) ||
            set_by_hash(next->texts, name, json_stringn_nocheck(text, piece.size)))
            error = reason_set(reason, -ENOMEM, "the daemon is out of memory");
        text += piece.size;
        left -= piece.size;
        if (!error && (!left || json_array_size(puts) == PIECES_PER_REQUEST))
            error = flush_operations(etcd, puts, reason);
    }
    json_decref(stored);
    json_decref(puts);
    return error;
}

static int commit_manifest(struct intent_store *next, struct etcd *etcd, uint64_t base_revision,
                           struct reason *reason)
{
    json_t *manifest =
        json_pack("{s:i, s:O}", "version", CLUSTER_FORMAT_VERSION, "pieces", next->names);
    json_t *condition = etcd_key(next->prefix, KEY_MANIFEST);
    struct reason cause;

    json_object_set_new(condition, "target", json_string("MOD"));
    json_object_set_new(condition, "mod_revision", json_integer((json_int_t)base_revision));

    json_t *response = etcd_call(
        etcd, "kv/txn",
        json_pack("{s:[o], s:[{s:o}], s:[{s:o}]}", "compare", condition, "success", "request_put",
                  etcd_pair(etcd_key(next->prefix, KEY_MANIFEST), json_incref(manifest)), "failure",
                  "request_range", etcd_key(next->prefix, KEY_MANIFEST)),
        &cause);
    json_t *found = etcd_value_of(pair_in(response, 0));
    int error = 0;

    if (!response)
        error =
            reason_set(reason, -EIO,
                       "%.250s; 'fairverbs net show' will tell whether it was applied", cause.text);
    else if (json_is_true(json_object_get(response, "succeeded")))
        next->snapshot.revision = etcd_revision_of(response);
    /* The request was retried: a member committed it, and failed before responding. */
    else if (json_equal(found, manifest))
        next->snapshot.revision = etcd_number(pair_in(response, 0), "mod_revision");
    else
        error = -EAGAIN;
    json_decref(found);
    json_decref(response);
    json_decref(manifest);
    return error;
}

/*
 * Deletes the unlisted pieces that were created before this commit. Their writers started from an
 * older manifest and can no longer commit, and a later manifest can list only this manifest's
 * pieces and newer pieces. After a failure, the next writer deletes what remains.
 */
static void delete_unlisted_pieces(const struct intent_store *store, struct etcd *etcd)
{
    json_t *range = etcd_folder(store->prefix, KEYS_PIECES), *listed = json_object(),
           *deletions = json_array(), *each;
    struct reason ignored;
    size_t i;
    int error = 0;

    json_array_foreach (store->names, i, each)
        error |= json_object_set(listed, json_string_value(each), each);
    json_object_set_new(range, "keys_only", json_true());

    json_t *response = etcd_call(etcd, "kv/range", range, &ignored);
    json_array_foreach (json_object_get(response, "kvs"), i, each) {
        char name[ETCD_KEY_SIZE];

        etcd_name_of(each, store->prefix, name);
        if (!error && etcd_number(each, "create_revision") <= store->snapshot.revision &&
            !json_object_get(listed, basename(name)))
            json_array_append_new(deletions, json_pack("{s:o}", "request_delete_range",
                                                       etcd_key(store->prefix, name)));
        if (json_array_size(deletions) == DELETIONS_PER_REQUEST)
            error = flush_operations(etcd, deletions, &ignored);
    }
    flush_operations(etcd, deletions, &ignored);
    json_decref(response);
    json_decref(deletions);
    json_decref(listed);
}

int intent_store_write(struct intent_store *store, struct etcd *etcd, uint64_t base_revision,
                       json_t *document, struct reason *reason)
{
    struct intent_store next = {
        store->prefix, {.document = json_incref(document)}, json_array(), json_object()};
    char *text = json_dumps(document, JSON_COMPACT);
    int error = !text ? reason_set(reason, -ENOMEM, "the daemon is out of memory")
                : store->snapshot.revision != base_revision
                    ? -EAGAIN
                    : upload_pieces(store, &next, etcd, text, reason);

    free(text);
    if (!error)
        error = commit_manifest(&next, etcd, base_revision, reason);
    if (error == -EAGAIN)
        reason_set(reason, error, "another change has come between; look at it, and apply again");
    if (!error)
        delete_unlisted_pieces(&next, etcd);
    return replace_unless_error(store, &next, error);
}
