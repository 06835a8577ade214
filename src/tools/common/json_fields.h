/* Typed access to the members of a JSON object. The object may be NULL. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* For a member that is missing or has another type, these return NULL, zero or false. */
static inline const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline bool bool_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline json_int_t integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline const char *text_at_or(const json_t *object, const char *key, const char *fallback)
{
    const char *text = text_at(object, key);

    return text ? text : fallback;
}
