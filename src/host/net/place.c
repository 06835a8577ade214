#include "host/net/place.h"
#include "params/network.h"
#include "params/terms.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#define DEEPEST 8
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

void place_blame(const struct json_place *place, const char *format, ...)
{
    const struct json_place *chain[DEEPEST];
    char path[DEEPEST * 70] = "", cause[200], *end = path;
    size_t depth = 0;
    va_list arguments;

    for (const struct json_place *each = place; each->outer && depth < DEEPEST; each = each->outer)
        chain[depth++] = each;
    while (depth--)
        end += chain[depth]->key ? sprintf(end, "%s%.64s", end > path ? "." : "", chain[depth]->key)
                                 : sprintf(end, "[%zu]", chain[depth]->index);
    va_start(arguments, format);
    vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    reason_set(place->reason, 0, "%.190s: %s", *path ? path : "the document", cause);
    for (char *letter = place->reason->text; *letter; letter++)
        *letter = iscntrl((unsigned char)*letter) ? (char)'?' : *letter;
}

static int refuse(const struct json_place *place, const char *expected)
{
    return REFUSE(place, "%sgive %s", place->value ? "" : "it is missing; ", expected);
}

int place_require_object(const struct json_place *place, const char *const *keys)
{
    const char *key;
    json_t *value;

    if (!json_is_object(place->value))
        return refuse(place, "an object");
    json_object_foreach (keys ? place->value : NULL, key, value) {
        const char *const *known = keys;

        while (*known && strcmp(*known, key) != 0)
            known++;
        if (!*known)
            return REFUSE(place, "it takes no key \"%.64s\"", key);
    }
    return 0;
}

int place_require_array(const struct json_place *place, size_t most)
{
    if (place->value && !json_is_array(place->value))
        return refuse(place, "an array");
    return json_array_size(place->value) > most ? REFUSE(place, "give at most %zu", most) : 0;
}

/* No name can be taken for an address or an option. */
int place_read_name(const struct json_place *place, const char *text)
{
    size_t length = text ? strspn(text, NAME_LETTERS) : 0;

    if (!length || length >= LIMIT_NAME_SIZE || text[length] || *text == '-' ||
        ip_parse(text, &(union ibv_gid){0}))
        return refuse(place, "a name of 1 to 63 letters, digits, dots, dashes and underscores");
    return 0;
}

int place_check_account(const struct json_place *place, const char *text,
                        char name[LIMIT_NAME_SIZE])
{
    struct reason cause;

    if (account_name_parse(text, name, &cause))
        return REFUSE(place, "%.150s", cause.text);
    /* It would name another account than the one that is meant. */
    return *name == ' ' || name[strlen(name) - 1] == ' '
               ? REFUSE(place, "leave out the spaces around the name")
               : 0;
}

int place_read_account(const struct json_place *place, const char **name)
{
    *name = json_string_value(place->value);
    if (place->value && !*name)
        return refuse(place, "an account's name");
    return *name ? place_check_account(place, *name, (char[LIMIT_NAME_SIZE]){0}) : 0;
}

int place_read_address(const struct json_place *place, union ibv_gid *address)
{
    const char *text = json_string_value(place->value);

    return text && ip_parse(text, address) && gid_is_unicast(address)
               ? 0
               : refuse(place, "one IPv4 or IPv6 address");
}

int place_read_number(const struct json_place *place, uint32_t low, uint32_t high, uint32_t *number)
{
    json_int_t value = json_integer_value(place->value);

    *number = (uint32_t)value;
    if (json_is_integer(place->value) && value >= low && value <= high)
        return 0;
    return REFUSE(place, "%sgive a whole number from %u to %u",
                  place->value ? "" : "it is missing; ", low, high);
}

int place_read_flag(const struct json_place *place, bool *flag)
{
    *flag = json_is_true(place->value);
    return !place->value || json_is_boolean(place->value) ? 0 : refuse(place, "true or false");
}

int place_read_word(const struct json_place *place, const char *const *words, const char *expected,
                    uint32_t *index)
{
    for (*index = 0; json_is_string(place->value) && words[*index]; ++*index) {
        if (strcasecmp(json_string_value(place->value), words[*index]) == 0)
            return 0;
    }
    return refuse(place, expected);
}
