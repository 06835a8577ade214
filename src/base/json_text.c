#include "base/json_text.h"

#include <errno.h>
#include <stdbool.h>

/*
 * Our densest documents are intents that have little but accounts, each like "abc":{}, or little
 * but words in arrays, each like "rc". Those take 9 and 5 bytes with their commas.
 */
#define LEAST_BYTES_PER_CONTAINER 8
#define LEAST_BYTES_PER_VALUE 4
/* So few containers or values cost little, however dense they are. */
#define FREE_COUNT 65536
#define MOST_VALUES_PER_CONTAINER 4

struct json_counts {
    size_t size_bytes; /* Without the white space between tokens. */
    size_t containers, commas;
};

/* Jansson reads a valid text alike, and stops at the first fault of any other. */
static struct json_counts take_census(const char *text, size_t size)
{
    struct json_counts census = {0};
    bool is_in_string = false, is_escaped = false;

    for (const char *end = text + size; text < end; text++) {
        if (is_in_string) {
            is_in_string = is_escaped || *text != '"';
            is_escaped = !is_escaped && *text == '\\';
        } else if (*text == ' ' || *text == '\n' || *text == '\r' || *text == '\t') {
            continue;
        } else {
            is_in_string = *text == '"';
            census.containers += *text == '{' || *text == '[';
            census.commas += *text == ',';
        }
        census.size_bytes++;
    }
    return census;
}

static int check_census(const struct json_counts *census, size_t most_containers,
                        struct reason *reason)
{
    size_t values = census->commas + 1;
    size_t most_values = FREE_COUNT + census->size_bytes / LEAST_BYTES_PER_VALUE;

    if (most_values / MOST_VALUES_PER_CONTAINER >= most_containers)
        most_values = most_containers * MOST_VALUES_PER_CONTAINER;
    most_containers =
        min_u64(most_containers, FREE_COUNT + census->size_bytes / LEAST_BYTES_PER_CONTAINER);
    if (!census->size_bytes)
        return reason_set(reason, -EINVAL, "it is empty, or holds only white space");
    if (census->containers > most_containers)
        return reason_set(reason, -E2BIG,
                          "it has %zu objects and arrays, and the limit for its size is %zu",
                          census->containers, most_containers);
    if (values > most_values)
        return reason_set(reason, -E2BIG, "it has %zu values, and the limit for its size is %zu",
                          values, most_values);
    return 0;
}

json_t *json_text_parse(const char *text, size_t size, size_t most_containers,
                        struct reason *reason)
{
    size_t mark = byte_order_mark_size(text, size);
    struct json_counts census =
        size ? take_census(text + mark, size - mark) : (struct json_counts){0};
    json_error_t syntax;

    if (check_census(&census, most_containers, reason))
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
