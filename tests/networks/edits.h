/* A fuzzer's input, read as edits that move a JSON document's values about. */
#pragma once

#include <jansson.h>

#include "fuzz_input.h"

struct spot {
    json_t *holder, *value;
    const char *key; /* NULL in an array. */
    size_t index;
};

static inline struct spot pick(json_t *document, struct input *input)
{
    struct spot spot = {.value = document};

    for (size_t count; (count = json_array_size(spot.value) + json_object_size(spot.value));) {
        uint32_t code = take(input, 1);
        void *member = json_object_iter(spot.value);

        for (size_t i = 0; member && i < code % count; i++)
            member = json_object_iter_next(spot.value, member);
        spot = (struct spot){spot.value,
                             member ? json_object_iter_value(member)
                                    : json_array_get(spot.value, code % count),
                             json_object_iter_key(member), code % count};
        if (code >= 224)
            break;
    }
    return spot;
}

static inline void edit(json_t *document, struct input *input)
{
    uint32_t code = take(input, 1);
    json_t *value = code % 4 == 0   ? NULL
                    : code % 4 == 1 ? json_integer((int32_t)take(input, 4))
                                    : json_deep_copy(pick(document, input).value);
    struct spot spot = pick(document, input);

    if (spot.key && value)
        json_object_set_new(spot.holder, spot.key, value);
    else if (spot.key)
        json_object_del(spot.holder, spot.key);
    else if (value)
        json_array_insert_new(spot.holder, spot.index, value);
    else
        json_array_remove(spot.holder, spot.index);
}
