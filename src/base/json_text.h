/*
 * Parses a JSON text that anyone may have written. Jansson takes 250 bytes for the three of "{},",
 * so the text is measured first, in one pass that allocates nothing.
 */
#pragma once

#include <jansson.h>

#include "base/log.h"

#define JSON_TEXT_ANY_COUNT SIZE_MAX

/*
 * Returns the object or array, or NULL with the cause. A byte order mark is skipped, and a repeated
 * key is refused. So is a text that has more than `most_containers` objects and arrays, more than
 * four times as many values, or more of either for its size than a document of ours can have.
 */
json_t *json_text_parse(const char *text, size_t size, size_t max_containers,
                        struct reason *reason);
