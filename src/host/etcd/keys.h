/*
 * Encodes and decodes keys, values and numbers as etcd's JSON gateway represents them. These are
 * pure functions, and each returned json_t that is not const is a new reference.
 */
#pragma once

#include <jansson.h>

#include "base/util.h"

#define ETCD_KEY_SIZE 512
#define ETCD_MAX_OPERATIONS 100 /* In one transaction. etcd's default limit is 128. */

/* Returns the bytes in Base64. */
json_t *etcd_encode(const void *bytes, size_t size);

/* Decodes Base64 into a string that may hold any bytes. Returns NULL on an error. */
json_t *etcd_decode(const json_t *encoded);

/* Returns {"key"} for `name` under `prefix`. */
json_t *etcd_key(const char *prefix, const char *name);

/* Returns {"key", "range_end"} for every key in `folder`, which ends with a slash. */
json_t *etcd_folder(const char *prefix, const char *folder);

/* Returns {"key", "range_end"} for the keys from `first` to the end of `folder`. */
json_t *etcd_rest_of_folder(const char *prefix, const char *folder, const char *first);

/* Adds `value` to `key`, which makes a request for "kv/put". Consumes both references. */
json_t *etcd_pair(json_t *key, json_t *value);

/* Like etcd_pair(), but makes an operation of a transaction. */
json_t *etcd_put(json_t *key, json_t *value);

/*
 * Turns `key` into a transaction's condition: the revision of the key's last change is "EQUAL" to,
 * or "LESS" than, `revision`. A missing key has revision zero.
 */
json_t *etcd_compare(json_t *key, const char *relation, uint64_t revision);

/*
 * These return the first key-value pair of a range's response, or of the range with that index in a
 * transaction's response. The pair belongs to the response, and is NULL if there is none.
 */
const json_t *etcd_first_pair(const json_t *range);
const json_t *etcd_pair_in(const json_t *transaction, size_t index);

/*
 * These read a key-value pair of a response. The name is the key without the prefix, and the value
 * is parsed as JSON. On an error, the name is empty and the value is NULL.
 */
void etcd_name_of(const json_t *pair, const char *prefix, char name[ETCD_KEY_SIZE]);
json_t *etcd_value_of(const json_t *pair);

/* The gateway writes 64-bit numbers as strings, and omits a number that is zero. */
uint64_t etcd_number(const json_t *object, const char *member);

static inline uint64_t etcd_revision_of(const json_t *response)
{
    return etcd_number(json_object_get(response, "header"), "revision");
}
