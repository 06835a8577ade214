/*
 * Reads and validates the fields of a JSON document. An error message starts with the field's path,
 * such as "networks[2].id". These functions keep no state, and are private to this folder.
 */
#pragma once

#include <errno.h>
#include <jansson.h>
#include <string.h>

#include "abi/limits.h"
#include "abi/network.h"
#include "base/log.h"

/* An object's member or an array's element, with the chain of its parents. */
struct json_field {
    const struct json_field *parent;
    const char *key; /* NULL for an array's element, and for the root. */
    size_t index;
    json_t *value; /* NULL if the field is missing. */
    struct reason *reason;
};

static inline struct json_field field_member(const struct json_field *object, const char *key)
{
    return (struct json_field){object, key, 0, json_object_get(object->value, key), object->reason};
}

static inline struct json_field field_element(const struct json_field *array, size_t index)
{
    return (struct json_field){array, NULL, index, json_array_get(array->value, index),
                               array->reason};
}

/* Returns NULL if the member is missing or is not a string. */
static inline const char *member_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline bool member_equals(const json_t *object, const char *key, const char *text)
{
    return member_text(object, key) && strcmp(member_text(object, key), text) == 0;
}

/* Sets the field's `reason` to the field's path and the message. */
void field_set_error(const struct json_field *field, const char *format, ...) PRINTF_LIKE(2);
#define REFUSE(...) (field_set_error(__VA_ARGS__), -EINVAL)

/* Each function below returns 0, or -EINVAL after setting the field's `reason`. */

/*
 * Requires an object with no keys but `keys`, which ends with NULL. A NULL `keys` allows any key.
 */
int field_require_object(const struct json_field *field, const char *const *keys);

/* A missing field counts as an empty array. */
int field_require_array(const struct json_field *field, size_t max_count);

int field_read_name(const struct json_field *field, const char *text);
int field_check_account(const struct json_field *field, const char *text,
                        char name[LIMIT_NAME_SIZE]);
int field_read_account(const struct json_field *field, const char **name);
int field_read_address(const struct json_field *field, union ibv_gid *address);
int field_read_number(const struct json_field *field, uint32_t low, uint32_t high,
                      uint32_t *number);

/* A missing field counts as false. */
int field_read_flag(const struct json_field *field, bool *flag);

/* Requires one of `words`, in any letter case. `expected` lists the words for the error message. */
int field_read_word(const struct json_field *field, const char *const *words, const char *expected,
                    uint32_t *index);
