#include "base/units.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

#define DIGITS "0123456789"
#define MAX_NUMBER_LENGTH 64
#define BINARY_PREFIXES 4
/* A bare number below this more likely lacks a prefix such as G than means bytes a second. */
#define SMALLEST_LIKELY_BITS_PER_S 1000000

static int parse_digits(const char *text, const char *digits, int base, uint64_t low, uint64_t high,
                        uint64_t *count)
{
    if (!*text || text[strspn(text, digits)])
        return -EINVAL;
    errno = 0;
    uint64_t value = strtoull(text, NULL, base);
    if (errno || value < low || value > high)
        return -EINVAL;
    *count = value;
    return 0;
}

int units_parse_count(const char *text, uint64_t low, uint64_t high, uint64_t *count)
{
    return parse_digits(text, DIGITS, 10, low, high, count);
}

int units_parse_number(const char *text, uint64_t low, uint64_t high, uint64_t *number)
{
    if (strncasecmp(text, "0x", 2) == 0)
        return parse_digits(text + 2, DIGITS "abcdefABCDEF", 16, low, high, number);
    return units_parse_count(text, low, high, number);
}

int units_parse_range(const char **list, uint64_t high, uint64_t *first, uint64_t *last)
{
    const char *start = *list + strspn(*list, " \t");
    size_t length = strcspn(start, ", \t");
    const char *end = start + length + strspn(start + length, " \t");
    char item[48] = "", *after_dash = item;

    if (length >= sizeof(item) || (*end && *end != ','))
        return -EINVAL;
    *list = *end ? end + 1 : NULL;
    memcpy(item, start, length);
    strsep(&after_dash, "-");
    if (units_parse_count(item, 0, high, first))
        return -EINVAL;
    return units_parse_count(after_dash ? after_dash : item, *first, high, last);
}

/* A number, and what follows the number and an optional space. */
struct quantity_text {
    /* The number is digits / divisor. Dividing last keeps a value such as 2.01G exact. */
    long double digits, divisor;
    int length;       /* The number's length in the text, or zero if there is no number. */
    const char *unit; /* The rest of the text: a prefix and a unit. */
};

/* This avoids strtod(), which follows the locale of the tenant's program. */
static struct quantity_text split_quantity(const char *text)
{
    size_t whole = strspn(text, DIGITS);
    size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;
    size_t length = whole + (fraction ? fraction + 1 : 0);
    struct quantity_text quantity = {.divisor = 1, .unit = text};

    if (length > MAX_NUMBER_LENGTH)
        return quantity;
    for (size_t i = 0; i < length; i++) {
        if (i != whole)
            quantity.digits = quantity.digits * 10 + (text[i] - '0');
        if (i > whole)
            quantity.divisor *= 10;
    }
    quantity.length = (int)length;
    quantity.unit = text + length + (text[length] == ' ' && text[length + 1]);
    return quantity;
}

/* Stores the number times `factor`, rounded down, if that is from `low` to `high`. */
static int scale(const struct quantity_text *quantity, long double factor, uint64_t low,
                 uint64_t high, uint64_t *value)
{
    long double scaled = quantity->digits * factor / quantity->divisor;

    if (!quantity->length || scaled < low || scaled > high)
        return -EINVAL;
    *value = (uint64_t)scaled;
    return 0;
}

static const struct unit_prefix {
    const char *name;
    double factor;
} unit_prefixes[] = {
    {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}, {"K", 1e3},
    {"M", 1e6},     {"G", 1e9},     {"T", 1e12},    {"", 1},
};

/* Moves `*unit` past its prefix, which may be in any letter case, or empty. */
static const struct unit_prefix *take_prefix(const char **unit)
{
    const struct unit_prefix *prefix = unit_prefixes;

    while (strncasecmp(*unit, prefix->name, strlen(prefix->name)) != 0)
        prefix++;
    *unit += strlen(prefix->name);
    return prefix;
}

static bool is_binary(const struct unit_prefix *prefix)
{
    return strlen(prefix->name) == 2;
}

/* Whether `word` is in the NULL-terminated list. */
static bool is_among(const char *word, int (*compare)(const char *, const char *),
                     const char *const *list)
{
    while (*list && compare(word, *list) != 0)
        list++;
    return *list;
}

#define IS_EXACTLY(word, ...) is_among(word, strcmp, (const char *[]){__VA_ARGS__, NULL})
#define IS_IN_ANY_CASE(word, ...) is_among(word, strcasecmp, (const char *[]){__VA_ARGS__, NULL})

int units_parse_size(const char *text, uint64_t low, uint64_t high, uint64_t *size_bytes)
{
    struct quantity_text size = split_quantity(text);
    const struct unit_prefix *prefix = take_prefix(&size.unit);
    bool may_name_bytes = is_binary(prefix) || !*prefix->name;

    if (*size.unit && !(may_name_bytes && IS_IN_ANY_CASE(size.unit, "B")))
        return -EINVAL;
    if (!*prefix->name && size.divisor > 1)
        return -EINVAL;
    /* In a size, K stands for Ki. */
    return scale(&size, may_name_bytes ? prefix->factor : prefix[-BINARY_PREFIXES].factor, low,
                 high, size_bytes);
}

enum rate_unit {
    RATE_UNKNOWN,
    RATE_BITS,
    RATE_BYTES,
    RATE_AMBIGUOUS,
};

static enum rate_unit classify_rate(const char *prefixed_unit)
{
    const char *unit = prefixed_unit;
    /*
     * A user who types gb/s or GB/S has not chosen the case of the b, so it does not tell bits from
     * bytes. A small k is no such sign, because SI writes kilo that way.
     */
    bool has_small_prefix = *unit && strchr("mgt", *unit);

    take_prefix(&unit);
    if (IS_IN_ANY_CASE(unit, "bit", "bit/s", "bits/s", "bit/sec", "bits/sec"))
        return RATE_BITS;
    if (IS_EXACTLY(unit, "b/s", "b/sec") && !has_small_prefix)
        return RATE_BITS;
    if (IS_EXACTLY(unit, "B/s", "B/sec", "Bps"))
        return RATE_BYTES;
    return IS_IN_ANY_CASE(unit, "", "b", "bps", "b/s", "b/sec") ? RATE_AMBIGUOUS : RATE_UNKNOWN;
}

static int scale_rate(struct quantity_text *rate, enum rate_unit unit, uint64_t *rate_bps)
{
    if (unit != RATE_BITS && unit != RATE_BYTES)
        return -EINVAL;
    return scale(rate, take_prefix(&rate->unit)->factor * (unit == RATE_BYTES ? 8 : 1), 1,
                 UNITS_HIGHEST_RATE_BPS, rate_bps);
}

int units_parse_rate(const char *text, uint64_t *rate_bps)
{
    struct quantity_text rate = split_quantity(text);

    return scale_rate(&rate, classify_rate(rate.unit), rate_bps);
}

int units_parse_stored_rate(const char *text, uint64_t *rate_bps)
{
    struct quantity_text rate = split_quantity(text);
    const char *unit = rate.unit;

    take_prefix(&unit);
    if (!*rate.unit)
        return scale_rate(&rate, RATE_BITS, rate_bps);
    if (IS_IN_ANY_CASE(unit, "bps"))
        return scale_rate(&rate, RATE_BYTES, rate_bps);
    return units_parse_rate(text, rate_bps);
}

int units_refuse_rate(const char *text, const char *expected, struct reason *reason)
{
    struct quantity_text rate = split_quantity(text);

    if (rate.digits == 0 || classify_rate(rate.unit) != RATE_AMBIGUOUS)
        return reason_set(reason, -EINVAL, "give %s", expected);
    if (!*rate.unit && rate.digits / rate.divisor < SMALLEST_LIKELY_BITS_PER_S)
        return reason_set(reason, -EINVAL,
                          "that has no unit; write %sbit for bits a second, or %sMbit or %sGbit",
                          text, text, text);

    const char *prefix = take_prefix(&rate.unit)->name;
    return reason_set(reason, -EINVAL,
                      "that can be read in two ways; write %.*s%sbit for bits a second, or "
                      "%.*s%sB/s for bytes",
                      rate.length, text, prefix, rate.length, text, prefix);
}

int units_refuse_size(const char *text, const char *expected, struct reason *reason)
{
    struct quantity_text size = split_quantity(text);
    const struct unit_prefix *prefix = take_prefix(&size.unit);
    uint64_t decimal_bytes;

    if (!*prefix->name || is_binary(prefix) || !IS_IN_ANY_CASE(size.unit, "B") ||
        scale(&size, prefix->factor, 1, UINT64_MAX, &decimal_bytes))
        return reason_set(reason, -EINVAL, "give %s", expected);
    return reason_set(reason, -EINVAL,
                      "that can be read in two ways; write %.*s%siB for powers of two, or %" PRIu64
                      " for powers of ten",
                      size.length, text, prefix->name, decimal_bytes);
}

int units_parse_frequency(const char *text, uint64_t low, uint64_t high, uint64_t *per_s)
{
    struct quantity_text frequency = split_quantity(text);
    bool is_milli = *frequency.unit == 'm';
    const struct unit_prefix *prefix = take_prefix(&frequency.unit);

    if (!IS_IN_ANY_CASE(frequency.unit, "/s"))
        return units_parse_count(text, low, high, per_s);
    if (is_milli || (!*prefix->name && frequency.divisor > 1))
        return -EINVAL;
    return scale(&frequency, prefix->factor, low, high, per_s);
}

int units_parse_time(const char *text, uint64_t low_ns, uint64_t high_ns, uint64_t *time_ns)
{
    /* Unicode has both a micro sign and the Greek letter. */
    static const struct unit_prefix units[] = {{"ns", 1},        {"us", 1e3}, {"\u00b5s", 1e3},
                                               {"\u03bcs", 1e3}, {"ms", 1e6}, {"s", 1e9}};
    struct quantity_text time = split_quantity(text);

    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        if (strcasecmp(time.unit, units[i].name) == 0)
            return scale(&time, units[i].factor, low_ns, high_ns, time_ns);
    }
    return -EINVAL;
}

static struct units_text format_scaled(double value, const char *const *prefixes, size_t count,
                                       const char *unit)
{
    struct units_text out;
    size_t i = 0;

    for (; value >= 999.5 && i + 1 < count; i++)
        value /= 1000;

    int decimals = i == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    snprintf(out.text, sizeof(out.text), "%.*f %s%s", decimals, value, prefixes[i], unit);
    return out;
}

struct units_text units_format_si(double value, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T"};

    return format_scaled(value, prefixes, ARRAY_SIZE(prefixes), unit);
}

struct units_text units_format_time(double ns)
{
    static const char *const prefixes[] = {"n", "u", "m", ""};

    return format_scaled(ns, prefixes, ARRAY_SIZE(prefixes), "s");
}

struct units_text units_format_size(double size_bytes)
{
    static const char *const prefixes[] = {"", "Ki", "Mi", "Gi", "Ti"};
    struct units_text out;
    size_t i = 0;

    for (; size_bytes >= 1023.5 && i + 1 < ARRAY_SIZE(prefixes); i++)
        size_bytes /= 1024;
    /* %g would print a large number with an exponent, which the parsers do not accept. */
    snprintf(out.text, sizeof(out.text), i == 0 || size_bytes >= 999.5 ? "%.0f %sB" : "%.4g %sB",
             size_bytes, prefixes[i]);
    return out;
}
