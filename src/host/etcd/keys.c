#include "host/etcd/keys.h"

#include <openssl/evp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_text.h"

json_t *etcd_encode(const void *bytes, size_t size)
{
    char *text = malloc(EVP_ENCODE_LENGTH(size));
    json_t *encoded =
        text ? json_stringn_nocheck(text, EVP_EncodeBlock((uint8_t *)text, bytes, (int)size))
             : NULL;

    free(text);
    return encoded;
}

json_t *etcd_decode(const json_t *encoded)
{
    const char *text = json_string_value(encoded);
    size_t length = json_string_length(encoded);
    char *bytes = length >= 4 ? malloc(length) : NULL;
    int size = bytes ? EVP_DecodeBlock((uint8_t *)bytes, (const uint8_t *)text, (int)length) : 0;

    /* OpenSSL's size includes the padding. */
    json_t *decoded = size > 0 ? json_stringn_nocheck(bytes, size - (text[length - 1] == '=') -
                                                                 (text[length - 2] == '='))
                               : NULL;
    free(bytes);
    return decoded;
}

static json_t *encode_key(const char *prefix, const char *name, bool is_end)
{
    char key[ETCD_KEY_SIZE];

    snprintf(key, sizeof(key), "%s%s", prefix, name);

    size_t length = strlen(key);
    if (is_end)
        key[length - 1]++;
    return etcd_encode(key, length);
}

json_t *etcd_key(const char *prefix, const char *name)
{
    return json_pack("{s:o}", "key", encode_key(prefix, name, false));
}

json_t *etcd_rest_of_folder(const char *prefix, const char *folder, const char *first)
{
    return json_pack("{s:o, s:o}", "key", encode_key(prefix, first, false), "range_end",
                     encode_key(prefix, folder, true));
}

json_t *etcd_folder(const char *prefix, const char *folder)
{
    return etcd_rest_of_folder(prefix, folder, folder);
}

json_t *etcd_pair(json_t *key, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT);

    if (!text || json_object_set_new(key, "value", etcd_encode(text, strlen(text)))) {
        json_decref(key);
        key = NULL;
    }
    free(text);
    json_decref(value);
    return key;
}

json_t *etcd_put(json_t *key, json_t *value)
{
    return json_pack("{s:o}", "request_put", etcd_pair(key, value));
}

json_t *etcd_compare(json_t *key, const char *relation, uint64_t revision)
{
    json_object_update_new(key, json_pack("{s:s, s:s, s:I}", "target", "MOD", "result", relation,
                                          "mod_revision", (json_int_t)revision));
    return key;
}

const json_t *etcd_first_pair(const json_t *range)
{
    return json_array_get(json_object_get(range, "kvs"), 0);
}

const json_t *etcd_pair_in(const json_t *transaction, size_t index)
{
    return etcd_first_pair(json_object_get(
        json_array_get(json_object_get(transaction, "responses"), index), "response_range"));
}

void etcd_name_of(const json_t *pair, const char *prefix, char name[ETCD_KEY_SIZE])
{
    json_t *key = etcd_decode(json_object_get(pair, "key"));

    snprintf(name, ETCD_KEY_SIZE, "%s",
             json_string_length(key) > strlen(prefix) ? json_string_value(key) + strlen(prefix)
                                                      : "");
    json_decref(key);
}

json_t *etcd_value_of(const json_t *pair)
{
    json_t *text = etcd_decode(json_object_get(pair, "value"));
    json_t *value = json_text_parse(json_string_value(text), json_string_length(text),
                                    JSON_TEXT_ANY_COUNT, &(struct reason){0});

    json_decref(text);
    return value;
}

uint64_t etcd_number(const json_t *object, const char *member)
{
    const char *text = json_string_value(json_object_get(object, member));

    return text ? strtoull(text, NULL, 10) : 0;
}
