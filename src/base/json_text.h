/*
 * Parses untrusted JSON with a bound on memory. Jansson allocates 250 bytes for the three bytes of
 * "{},", so one pass that allocates nothing first counts the containers and values.
 */
#pragma once

#include <jansson.h>

#include "base/log.h"

#define JSON_TEXT_ANY_COUNT SIZE_MAX

/*
 * Returns a new reference to the object or array, or NULL with the cause in `reason`. A byte order
 * mark is skipped. A text is refused if it repeats a key, has more than `max_containers` objects
 * and arrays, has more than four times that many values, or has more of either for its size than
 * any of our documents can have.
 */
json_t *json_text_parse(const char *text, size_t size, size_t max_containers,
                        struct reason *reason);
