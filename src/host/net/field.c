#include "host/net/field.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "params/network.h"
#include "params/terms.h"

#define MAX_DEPTH 8
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

void field_set_error(const struct json_field *field, const char *format, ...)
{
    const struct json_field *chain[MAX_DEPTH];
    char path[MAX_DEPTH * 70] = "", cause[200], *end = path;
    size_t depth = 0;
    va_list arguments;

    for (const struct json_field *each = field; each->parent && depth < MAX_DEPTH;
         each = each->parent)
        chain[depth++] = each;
    while (depth--)
        end += chain[depth]->key ? sprintf(end, "%s%.64s", end > path ? "." : "", chain[depth]->key)
                                 : sprintf(end, "[%zu]", chain[depth]->index);
    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    reason_set(field->reason, 0, "%.190s: %s", *path ? path : "the document", cause);
    for (char *letter = field->reason->text; *letter; letter++)
        *letter = iscntrl((unsigned char)*letter) ? (char)'?' : *letter;
}

static int refuse_expecting(const struct json_field *field, const char *expected)
{
    return REFUSE(field, "%sgive %s", field->value ? "" : "it is missing; ", expected);
}

int field_require_object(const struct json_field *field, const char *const *keys)
{
    const char *key;
    json_t *value;

    if (!json_is_object(field->value))
        return refuse_expecting(field, "an object");
    json_object_foreach (keys ? field->value : NULL, key, value) {
        const char *const *known = keys;

        while (*known && strcmp(*known, key) != 0)
            known++;
        if (!*known)
            return REFUSE(field, "it takes no key \"%.64s\"", key);
    }
    return 0;
}

int field_require_array(const struct json_field *field, size_t max_count)
{
    if (field->value && !json_is_array(field->value))
        return refuse_expecting(field, "an array");
    return json_array_size(field->value) > max_count ? REFUSE(field, "give at most %zu", max_count)
                                                     : 0;
}

/* Refuses a name that could be mistaken for an address or a command-line option. */
int field_read_name(const struct json_field *field, const char *text)
{
    size_t length = text ? strspn(text, NAME_LETTERS) : 0;

    if (!length || length >= LIMIT_NAME_SIZE || text[length] || *text == '-' ||
        ip_parse(text, &(union ibv_gid){0}))
        return refuse_expecting(field,
                                "a name of 1 to 63 letters, digits, dots, dashes and underscores");
    return 0;
}

int field_check_account(const struct json_field *field, const char *text,
                        char name[LIMIT_NAME_SIZE])
{
    struct reason cause;

    if (account_name_parse(text, name, &cause))
        return REFUSE(field, "%.150s", cause.text);
    /* Surrounding spaces are valid in a name, but would silently name a different account. */
    return *name == ' ' || name[strlen(name) - 1] == ' '
               ? REFUSE(field, "leave out the spaces around the name")
               : 0;
}

int field_read_account(const struct json_field *field, const char **name)
{
    *name = json_string_value(field->value);
    if (field->value && !*name)
        return refuse_expecting(field, "an account's name");
    return *name ? field_check_account(field, *name, (char[LIMIT_NAME_SIZE]){0}) : 0;
}

int field_read_address(const struct json_field *field, union ibv_gid *address)
{
    const char *text = json_string_value(field->value);

    return text && ip_parse(text, address) && gid_is_unicast(address)
               ? 0
               : refuse_expecting(field, "one IPv4 or IPv6 address");
}

int field_read_number(const struct json_field *field, uint32_t low, uint32_t high, uint32_t *number)
{
    json_int_t value = json_integer_value(field->value);

    *number = (uint32_t)value;
    if (json_is_integer(field->value) && value >= low && value <= high)
        return 0;
    return REFUSE(field, "%sgive a whole number from %u to %u",
                  field->value ? "" : "it is missing; ", low, high);
}

int field_read_flag(const struct json_field *field, bool *flag)
{
    *flag = json_is_true(field->value);
    return !field->value || json_is_boolean(field->value)
               ? 0
               : refuse_expecting(field, "true or false");
}

int field_read_word(const struct json_field *field, const char *const *words, const char *expected,
                    uint32_t *index)
{
    for (*index = 0; json_is_string(field->value) && words[*index]; ++*index) {
        if (strcasecmp(json_string_value(field->value), words[*index]) == 0)
            return 0;
    }
    return refuse_expecting(field, expected);
}
