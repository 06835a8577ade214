#include "base/json_text.h"

#include <errno.h>
#include <stdbool.h>

/*
 * These limits admit our densest valid documents. An intent of little but accounts, each like
 * "abc":{}, has a container for every 9 bytes. An array of words like "rc" has a value for every 5.
 */
#define MIN_BYTES_PER_CONTAINER 8
#define MIN_BYTES_PER_VALUE 4
/* This many containers or values cost little memory, and are allowed in a text of any size. */
#define UNCHECKED_COUNT 65536
#define MAX_VALUES_PER_CONTAINER 4

struct json_counts {
    size_t size_bytes; /* Without the white space between tokens. */
    size_t containers, commas;
};

/*
 * The counts are right for valid JSON. In any other text they are right up to the first syntax
 * error, at which Jansson stops allocating.
 */
static struct json_counts count_tokens(const char *text, size_t size)
{
    struct json_counts counts = {0};
    bool is_in_string = false, is_escaped = false;

    for (const char *end = text + size; text < end; text++) {
        if (is_in_string) {
            is_in_string = is_escaped || *text != '"';
            is_escaped = !is_escaped && *text == '\\';
        } else if (*text == ' ' || *text == '\n' || *text == '\r' || *text == '\t') {
            continue;
        } else {
            is_in_string = *text == '"';
            counts.containers += *text == '{' || *text == '[';
            counts.commas += *text == ',';
        }
        counts.size_bytes++;
    }
    return counts;
}

static int check_counts(const struct json_counts *counts, size_t max_containers,
                        struct reason *reason)
{
    size_t values = counts->commas + 1;
    size_t max_values = UNCHECKED_COUNT + counts->size_bytes / MIN_BYTES_PER_VALUE;

    if (max_values / MAX_VALUES_PER_CONTAINER >= max_containers)
        max_values = max_containers * MAX_VALUES_PER_CONTAINER;
    max_containers =
        min_u64(max_containers, UNCHECKED_COUNT + counts->size_bytes / MIN_BYTES_PER_CONTAINER);
    if (!counts->size_bytes)
        return reason_set(reason, -EINVAL, "it is empty, or holds only white space");
    if (counts->containers > max_containers)
        return reason_set(reason, -E2BIG,
                          "it has %zu objects and arrays, and the limit for its size is %zu",
                          counts->containers, max_containers);
    if (values > max_values)
        return reason_set(reason, -E2BIG, "it has %zu values, and the limit for its size is %zu",
                          values, max_values);
    return 0;
}

json_t *json_text_parse(const char *text, size_t size, size_t max_containers, struct reason *reason)
{
    size_t mark = byte_order_mark_size(text, size);
    struct json_counts counts =
        size ? count_tokens(text + mark, size - mark) : (struct json_counts){0};
    json_error_t syntax;

    if (check_counts(&counts, max_containers, reason))
        return NULL;

    json_t *document = json_loadb(text + mark, size - mark, JSON_REJECT_DUPLICATES, &syntax);
    if (document)
        return document;
    /* Jansson gives no text when an allocation fails. */
    if (!*syntax.text)
        reason_set(reason, -ENOMEM, "there is not enough memory to read it");
    else
        reason_set(reason, -EINVAL, "line %d, column %d: %s", syntax.line, syntax.column,
                   syntax.text);
    return NULL;
}
