/* Keys, values and numbers as etcd's gateway has them. Each json_t that is returned is a new one.
 */
#pragma once

#include <jansson.h>

#include "base/util.h"

#define ETCD_KEY_SIZE 512

json_t *etcd_encode(const void *bytes, size_t size);

/* Gives a string of any bytes, or NULL. */
json_t *etcd_decode(const json_t *encoded);

/* {"key"}, for `name` under `prefix`. */
json_t *etcd_key(const char *prefix, const char *name);

/* {"key", "range_end"}, for all that start so. `folder` ends with a slash. */
json_t *etcd_folder(const char *prefix, const char *folder);

/* Takes the references to `key` and `value`, and gives what "kv/put" takes. */
json_t *etcd_pair(json_t *key, json_t *value);

/* Of a pair in an answer: its key less the prefix, or an empty text; and its value, or NULL. */
void etcd_name_of(const json_t *pair, const char *prefix, char name[ETCD_KEY_SIZE]);
json_t *etcd_value_of(const json_t *pair);

/* Numbers of 64 bits come as texts, and zero as nothing. */
uint64_t etcd_number(const json_t *object, const char *member);

static inline uint64_t etcd_revision_of(const json_t *response)
{
    return etcd_number(json_object_get(response, "header"), "revision");
}
