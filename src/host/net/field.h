/* Reading a document's values, so that each fault is told with its place. Private to this folder.
 */
#pragma once

#include <errno.h>
#include <jansson.h>

#include "abi/limits.h"
#include "abi/network.h"
#include "base/log.h"

/* A member or an element, and the chain of those that hold it. */
struct json_field {
    const struct json_field *parent;
    const char *key; /* NULL for an element, and for the document. */
    size_t index;
    json_t *value; /* NULL if it is missing. */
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

void field_set_error(const struct json_field *field, const char *format, ...) PRINTF_LIKE(2);
#define REFUSE(...) (field_set_error(__VA_ARGS__), -EINVAL)

/* Each of these returns 0 or -EINVAL. */

/* An object with no key but these, which a NULL ends. With no `keys`, any will do. */
int field_require_object(const struct json_field *field, const char *const *keys);

/* A missing one is empty. */
int field_require_array(const struct json_field *field, size_t max_count);

int field_read_name(const struct json_field *field, const char *text);
int field_check_account(const struct json_field *field, const char *text,
                        char name[LIMIT_NAME_SIZE]);
int field_read_account(const struct json_field *field, const char **name);
int field_read_address(const struct json_field *field, union ibv_gid *address);
int field_read_number(const struct json_field *field, uint32_t low, uint32_t high,
                      uint32_t *number);

/* A missing one is false. */
int field_read_flag(const struct json_field *field, bool *flag);

/* One of `words`, in any letter case. `expected` lists them. */
int field_read_word(const struct json_field *field, const char *const *words, const char *expected,
                    uint32_t *index);
