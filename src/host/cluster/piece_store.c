/*
 * A writer reuses any piece that etcd has, while the previous writer may still be deleting pieces.
 * KEY_WRITER orders the two. A writer touches that key before it lists the pieces, and each
 * deletion has the condition that nobody has touched the key since the deleter's commit. A writer
 * that touched it earlier started from an older manifest, and can no longer commit. The next writer
 * deletes whatever remains.
 */
#include "host/cluster/piece_store.h"

#include <errno.h>
#include <stdlib.h>

#include "base/json_text.h"
#include "host/cluster/cluster_keys.h"
#include "host/etcd/keys.h"
#include "host/net/pieces.h"
#include "ipc/document.h"

/* etcd accepts 1.5 MiB in a request, and its gateway's responses are limited to 4 MiB. */
#define UPLOAD_BYTES MIB
#define PIECES_PER_RESPONSE 15
#define NAMES_PER_RESPONSE 5000

static json_t *key_of(const char *prefix, const char *name)
{
    char key[ETCD_KEY_SIZE];

    snprintf(key, sizeof(key), KEYS_PIECES "%s", name);
    return etcd_key(prefix, key);
}

static bool is_name(const char *name)
{
    return name && strlen(name) >= PIECE_HASH_DIGITS;
}

static json_t *find_by_hash(const json_t *object, const char *name)
{
    return json_object_getn(object, name, PIECE_HASH_DIGITS);
}

static int set_by_hash(json_t *object, const char *name, json_t *value)
{
    return json_object_setn_new(object, name, PIECE_HASH_DIGITS, value);
}

static int out_of_memory(struct reason *reason)
{
    return reason_set(reason, -ENOMEM, "the daemon is out of memory");
}

static bool matches_hash(const json_t *text, const char *name)
{
    return json_string_length(text) &&
           strncmp(piece_hash(json_string_value(text), json_string_length(text)).digits, name,
                   PIECE_HASH_DIGITS) == 0;
}

/* Adds the named pieces to `texts`, and empties the array of names. */
static int fetch_pieces(const struct piece_source *source, json_t *names, json_t *texts,
                        struct reason *reason)
{
    json_t *operations = json_array(), *each;
    size_t i;

    json_array_foreach (names, i, each) {
        json_t *range = key_of(source->prefix, json_string_value(each));

        json_object_set_new(range, "revision", json_integer((json_int_t)source->revision));
        json_array_append_new(operations, json_pack("{s:o}", "request_range", range));
    }

    json_t *response =
        etcd_call(source->etcd, "kv/txn", json_pack("{s:o}", "success", operations), reason);
    int error = response ? 0 : -EIO;
    for (i = 0; !error && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));

        set_by_hash(texts, name, etcd_decode(json_object_get(etcd_pair_in(response, i), "value")));
        if (!matches_hash(find_by_hash(texts, name), name))
            error = reason_set(reason, -EBADMSG, "etcd has lost piece %.100s of the intent", name);
    }
    json_decref(response);
    json_array_clear(names);
    return error;
}

static int collect_pieces(const struct piece_source *source, const json_t *names, json_t *texts,
                          struct reason *reason)
{
    json_t *missing = json_array();
    size_t count = json_array_size(names);
    int error = 0;

    for (size_t i = 0; !error && i < count; i++) {
        const char *name = json_string_value(json_array_get(names, i));

        if (!is_name(name))
            error = reason_set(reason, -EBADMSG, "a list of pieces in etcd is damaged");
        else if (find_by_hash(source->cached, name))
            set_by_hash(texts, name, json_incref(find_by_hash(source->cached, name)));
        else if (!find_by_hash(texts, name))
            json_array_append(missing, json_array_get(names, i));
        if (!error && json_array_size(missing) >= (i + 1 == count ? 1 : PIECES_PER_RESPONSE))
            error = fetch_pieces(source, missing, texts, reason);
    }
    json_decref(missing);
    return error;
}

/* References can list one piece any number of times. */
static int check_size(const json_t *names, const json_t *texts, struct reason *reason)
{
    size_t size = 0, i;
    json_t *name;

    json_array_foreach (names, i, name)
        size += json_string_length(find_by_hash(texts, json_string_value(name)));
    return size > DOCUMENT_MAX_STORED_BYTES
               ? reason_set(reason, -EFBIG, "the intent in etcd is over the limit of 1 GiB")
               : 0;
}

static json_t *parse_pieces(const json_t *reference, const json_t *texts, struct reason *reason)
{
    char *whole = NULL;
    size_t size = 0, i;
    json_t *name;
    FILE *stream = open_memstream(&whole, &size);

    if (!stream) {
        out_of_memory(reason);
        return NULL;
    }
    json_array_foreach (reference, i, name) {
        const json_t *text = find_by_hash(texts, json_string_value(name));

        if (text)
            fwrite(json_string_value(text), 1, json_string_length(text), stream);
    }
    fclose(stream);

    json_t *document = json_text_parse(whole, size, JSON_TEXT_ANY_COUNT, reason);
    free(whole);
    return document;
}

json_t *piece_store_read(const struct piece_source *source, const json_t *references,
                         struct reason *reason)
{
    json_t *texts = source->used ? json_incref(source->used) : json_object();
    json_t *names = json_array(), *documents = json_array();
    size_t count = json_array_size(references);
    int error = documents ? 0 : out_of_memory(reason);

    for (size_t i = 0; !error && i < count; i++) {
        if (json_array_extend(names, json_array_get(references, i)))
            error = reason_set(reason, -EBADMSG, "a list of pieces in etcd is damaged");
    }
    if (!error && !(error = collect_pieces(source, names, texts, reason)))
        error = check_size(names, texts, reason);
    for (size_t i = 0; !error && i < count; i++)
        error = json_array_append_new(documents,
                                      parse_pieces(json_array_get(references, i), texts, reason));
    json_decref(texts);
    json_decref(names);
    if (!error)
        return documents;
    json_decref(documents);
    return NULL;
}

json_t *piece_store_read_one(const struct piece_source *source, json_t *reference,
                             struct reason *reason)
{
    json_t *references = json_pack("[O?]", reference);
    json_t *documents = piece_store_read(source, references, reason);
    json_t *document = json_incref(json_array_get(documents, 0));

    json_decref(documents);
    json_decref(references);
    return document;
}

/* Returns the response, or NULL if this call or an earlier one has failed. Releases `request`. */
static json_t *call(struct piece_writer *writer, const char *method, json_t *request)
{
    if (writer->error) {
        json_decref(request);
        return NULL;
    }

    json_t *response = etcd_call(writer->etcd, method, request, writer->reason);
    writer->error = response ? 0 : -EIO;
    return response;
}

/* Executes the operations if the condition holds, and fails with -EAGAIN otherwise. */
static void execute_if(struct piece_writer *writer, json_t *condition, json_t *operations)
{
    json_t *response = call(writer, "kv/txn",
                            json_pack("{s:[o], s:o}", "compare", condition, "success", operations));

    if (response && !json_is_true(json_object_get(response, "succeeded")))
        writer->error = -EAGAIN;
    json_decref(response);
}

static void list_pieces(struct piece_writer *writer)
{
    json_t *range = etcd_folder(writer->prefix, KEYS_PIECES), *pair;

    json_object_set_new(range, "keys_only", json_true());
    json_object_set_new(range, "limit", json_integer(NAMES_PER_RESPONSE));
    for (bool has_more = true; has_more;) {
        json_t *response = call(writer, "kv/range", json_incref(range));
        size_t i;

        json_array_foreach (json_object_get(response, "kvs"), i, pair) {
            char name[ETCD_KEY_SIZE];

            etcd_name_of(pair, writer->prefix, name);
            json_object_set(writer->unused, basename(name), json_true());
            /* The next page starts with the last key of this page. */
            json_object_set(range, "key", json_object_get(pair, "key"));
        }
        has_more = json_is_true(json_object_get(response, "more")) && i > 1;
        json_decref(response);
    }
    json_decref(range);
}

static void allow_reuse(struct piece_writer *writer, const char *name)
{
    if (is_name(name) && json_object_get(writer->unused, name))
        set_by_hash(writer->reusable, name, json_string(name));
}

void piece_writer_begin(struct piece_writer *writer, uint64_t base_revision,
                        const json_t *only_reusable)
{
    const char *prefix = writer->prefix, *name;
    json_t *each;
    size_t i;

    writer->id = arc4random();
    writer->unused = json_object();
    writer->reusable = json_object();
    writer->puts = json_array();
    execute_if(writer, etcd_compare(etcd_key(prefix, KEY_MANIFEST), "EQUAL", base_revision),
               json_pack("[o]", etcd_put(etcd_key(prefix, KEY_WRITER),
                                         json_pack("{s:i}", "version", SLICES_FORMAT_VERSION))));
    list_pieces(writer);
    json_array_foreach (only_reusable, i, each)
        allow_reuse(writer, json_string_value(each));
    json_object_foreach (only_reusable ? NULL : writer->unused, name, each)
        allow_reuse(writer, name);
}

int piece_writer_flush(struct piece_writer *writer)
{
    if (json_array_size(writer->puts))
        json_decref(call(writer, "kv/txn", json_pack("{s:O}", "success", writer->puts)));
    json_array_clear(writer->puts);
    writer->put_bytes = 0;
    return writer->error;
}

/* Returns the piece's name, which belongs to the writer; or NULL if memory is short. */
static json_t *add_piece(struct piece_writer *writer, const char *text, const struct piece *piece)
{
    json_t *name = find_by_hash(writer->reusable, piece->hash.digits);

    if (name) {
        json_object_del(writer->unused, json_string_value(name));
        return name;
    }
    name = json_sprintf("%s-%08x", piece->hash.digits, writer->id);
    if (set_by_hash(writer->reusable, piece->hash.digits, name))
        return NULL;

    json_t *put = key_of(writer->prefix, json_string_value(name));
    int error = json_object_set_new(put, "value", etcd_encode(text, piece->size));
    if (json_array_append_new(writer->puts, json_pack("{s:o}", "request_put", put)) || error)
        return NULL;
    writer->put_bytes += piece->size;
    if (writer->put_bytes >= UPLOAD_BYTES || json_array_size(writer->puts) == ETCD_MAX_OPERATIONS)
        piece_writer_flush(writer);
    return name;
}

json_t *piece_writer_add(struct piece_writer *writer, const json_t *document, json_t *texts)
{
    char *whole = writer->error ? NULL : json_dumps(document, JSON_COMPACT);
    json_t *reference = json_array();
    bool is_complete = whole;

    for (size_t done = 0, size = whole ? strlen(whole) : 0; is_complete && done < size;) {
        const char *text = whole + done;
        struct piece piece = piece_cut(text, size - done);

        is_complete = json_array_append(reference, add_piece(writer, text, &piece)) == 0 &&
                      (!texts || set_by_hash(texts, piece.hash.digits,
                                             json_stringn_nocheck(text, piece.size)) == 0);
        done += piece.size;
    }
    free(whole);
    if (!is_complete && !writer->error)
        writer->error = out_of_memory(writer->reason);
    if (!writer->error)
        return reference;
    json_decref(reference);
    return NULL;
}

static void delete_unused(struct piece_writer *writer, uint64_t revision)
{
    json_t *deletions = json_array(), *each;
    size_t left = json_object_size(writer->unused);
    const char *name;

    json_object_foreach (writer->unused, name, each) {
        json_array_append_new(
            deletions, json_pack("{s:o}", "request_delete_range", key_of(writer->prefix, name)));
        if (--left && json_array_size(deletions) < ETCD_MAX_OPERATIONS)
            continue;
        execute_if(writer, etcd_compare(etcd_key(writer->prefix, KEY_WRITER), "LESS", revision),
                   json_incref(deletions));
        json_array_clear(deletions);
    }
    json_decref(deletions);
}

void piece_writer_end(struct piece_writer *writer, uint64_t revision)
{
    if (revision)
        delete_unused(writer, revision);
    json_decref(writer->unused);
    json_decref(writer->reusable);
    json_decref(writer->puts);
}
