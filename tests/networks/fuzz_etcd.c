/*
 * A libFuzzer target for etcd's answers. It stands in for the gateway, with a store that works and
 * answers that are then edited. A reader may fail, but must never get an intent that nobody wrote.
 */
#include "edits.h"
#include "host/cluster/intent_store.h"
#include "host/cluster/slice_store.h"
#include "host/etcd/keys.h"
#include "services/require.h"

#define MOST_STEPS 8

static struct input input;
static json_t *pairs; /* By their keys, as encoded. */
static uint64_t revision;

static const char *key_in(const json_t *request)
{
    const char *key = json_string_value(json_object_get(request, "key"));

    REQUIRE(key);
    return key;
}

/* A value is JSON inside Base64, where an edit of the answer would not reach. */
static json_t *copy_pair(const json_t *pair)
{
    json_t *copy = json_deep_copy(pair),
           *value = take(&input, 1) >= 192 ? etcd_value_of(pair) : NULL;

    if (!value)
        return copy;
    edit(value, &input);
    return etcd_pair(copy, value);
}

static json_t *answer_range(const json_t *request)
{
    json_t *found = json_array(), *pair;
    const char *key;

    json_object_foreach (pairs, key, pair) {
        if (json_object_get(request, "range_end") || strcmp(key, key_in(request)) == 0)
            json_array_append_new(found, copy_pair(pair));
    }
    return json_pack("{s:o}", "kvs", found);
}

static json_t *carry_out(const json_t *operation)
{
    const json_t *put = json_object_get(operation, "request_put"),
                 *range = json_object_get(operation, "request_range");

    if (range)
        return json_pack("{s:o}", "response_range", answer_range(range));
    if (put) {
        json_t *pair = json_deep_copy(put);

        json_object_set_new(pair, "mod_revision", json_sprintf("%ju", revision));
        json_object_set_new(pairs, key_in(put), pair);
    }
    return json_object(); /* A deletion is left undone, as a failure would leave it. */
}

static json_t *answer_transaction(const json_t *request)
{
    bool succeeds = !json_object_get(request, "compare") || take(&input, 1) < 192;
    json_t *responses = json_array(), *operation;
    size_t i;

    revision++;
    json_array_foreach (json_object_get(request, succeeds ? "success" : "failure"), i, operation)
        json_array_append_new(responses, carry_out(operation));
    return json_pack("{s:b, s:o}", "succeeded", succeeds, "responses", responses);
}

json_t *etcd_call(struct etcd *etcd, const char *method, json_t *request, struct reason *reason)
{
    json_t *answer =
        strcmp(method, "kv/txn") == 0 ? answer_transaction(request) : answer_range(request);
    uint32_t code = take(&input, 1);

    (void)etcd;
    json_decref(request);
    json_object_set_new(answer, "header",
                        json_pack("{s:o}", "revision", json_sprintf("%ju", revision)));
    for (uint32_t i = 0; code >= 128 && i <= code % 4; i++)
        edit(answer, &input);
    if (code != UINT8_MAX)
        return answer;
    json_decref(answer);
    reason_set(reason, 0, "the answer is lost");
    return NULL;
}

static void read_and_check(struct intent_store *store, json_t *const documents[2])
{
    struct reason reason = {""};
    int error = intent_store_read(store, NULL, &reason);
    const json_t *document = store->snapshot.document;

    REQUIRE(!error || *reason.text);
    REQUIRE(!document || json_equal(document, documents[0]) || json_equal(document, documents[1]));
}

/* A slice has the networks that somebody wrote, or none. */
static void read_and_check_slice(json_t **cache, const json_t *networks)
{
    struct reason reason = {""};
    struct slice_head head;
    json_t *addresses = json_pack("[s]", "192.0.2.1");
    int error = slice_store_read_head("fv/", NULL, &head, &reason);
    json_t *directory = head.root ? slice_store_read_directory(&head, addresses, &reason) : NULL;
    json_t *slice =
        directory ? slice_store_read(&head, directory, addresses, cache, &reason) : NULL;
    const json_t *found = json_object_get(slice, "networks");

    REQUIRE(slice || (!error && !head.root) || *reason.text);
    REQUIRE(!json_array_size(found) || json_equal(found, networks));
    json_decref(slice);
    json_decref(directory);
    json_decref(head.root);
    json_decref(addresses);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct intent_store stores[] = {{.prefix = "fv/"}, {.prefix = "fv/"}};
    json_t *networks = json_pack("[{s:s, s:i, s:[{s:s, s:s, s:s}]}]", "name", "red", "id", 1,
                                 "endpoints", "name", "x", "host", "a", "address", "10.0.0.1");
    json_t *documents[] = {json_pack("{s:i}", "version", 1),
                           json_pack("{s:i, s:{s:s}, s:o}", "version", 1, "hosts", "a", "192.0.2.1",
                                     "networks", networks)};
    json_t *slice_texts = NULL;
    json_t *encoded = json_stringn_nocheck((const char *)bytes, size),
           *decoded = etcd_decode(encoded);

    REQUIRE(json_string_length(decoded) <= size);
    json_decref(decoded);
    json_decref(encoded);

    input = (struct input){bytes, size};
    pairs = json_object();
    revision = 1;
    for (int i = 0; input.size && i < MOST_STEPS; i++) {
        uint32_t code = take(&input, 1);
        struct intent_store *store = &stores[code % 2];
        struct reason reason = {""};

        if (code & 2)
            REQUIRE(intent_store_write(store, NULL, store->snapshot.revision,
                                       documents[code / 4 % 2], &reason) == 0 ||
                    *reason.text);
        else if (code & 4)
            read_and_check_slice(&slice_texts, networks);
        else
            read_and_check(store, documents);
    }
    for (size_t i = 0; i < 2; i++)
        intent_store_clear(&stores[i]);
    for (size_t i = 0; i < 2; i++) {
        REQUIRE(documents[i]->refcount == 1);
        json_decref(documents[i]);
    }
    json_decref(slice_texts);
    json_decref(pairs);
    return 0;
}
