/* Reading a document's values, so that each fault is told with its place. Private to this folder.
 */
#pragma once

#include <errno.h>
#include <jansson.h>

#include "abi/network.h"
#include "base/log.h"

/* A member or an element, and the chain of those that hold it. */
struct json_place {
    const struct json_place *outer;
    const char *key; /* NULL for an element, and for the document. */
    size_t index;
    json_t *value; /* NULL if it is missing. */
    struct reason *reason;
};

static inline struct json_place place_member(const struct json_place *object, const char *key)
{
    return (struct json_place){object, key, 0, json_object_get(object->value, key), object->reason};
}

static inline struct json_place place_element(const struct json_place *array, size_t index)
{
    return (struct json_place){array, NULL, index, json_array_get(array->value, index),
                               array->reason};
}

void place_blame(const struct json_place *place, const char *format, ...) PRINTF_LIKE(2);
#define REFUSE(...) (place_blame(__VA_ARGS__), -EINVAL)

/* Each of these returns 0 or -EINVAL. */

/* An object with no key but these, which a NULL ends. With no `keys`, any will do. */
int place_require_object(const struct json_place *place, const char *const *keys);

/* A missing one is empty. */
int place_require_array(const struct json_place *place, size_t most);

int place_read_name(const struct json_place *place, const char *text);
int place_check_account(const struct json_place *place, const char *text,
                        char name[LIMIT_NAME_SIZE]);
int place_read_account(const struct json_place *place, const char **name);
int place_read_address(const struct json_place *place, union ibv_gid *address);
int place_read_number(const struct json_place *place, uint32_t low, uint32_t high,
                      uint32_t *number);

/* A missing one is false. */
int place_read_flag(const struct json_place *place, bool *flag);

/* One of `words`, in any letter case. `expected` lists them. */
int place_read_word(const struct json_place *place, const char *const *words, const char *expected,
                    uint32_t *index);
