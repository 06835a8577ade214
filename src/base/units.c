#include "base/units.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

#define DIGITS "0123456789"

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

int units_parse_size(const char *text, uint64_t low, uint64_t high, uint64_t *size_bytes)
{
    static const char *const suffixes[] = {"", "k", "m", "g", "t"};
    const char *suffix = text + strspn(text, DIGITS);

    for (size_t i = 0; suffix != text && i < ARRAY_SIZE(suffixes); i++) {
        uint64_t unit = UINT64_C(1) << (10 * i);

        errno = 0;
        uint64_t value = strtoull(text, NULL, 10);
        if (strcasecmp(suffix, suffixes[i]) == 0 && !errno && value <= high / unit &&
            value * unit >= low) {
            *size_bytes = value * unit;
            return 0;
        }
    }
    return -EINVAL;
}

/*
 * Reads digits with an optional fraction, as `value / divisor`, so that dividing last keeps 2.01G
 * exact. strtod would follow the host program's locale.
 */
static const char *parse_decimal(const char *text, double *value, double *divisor)
{
    size_t whole = strspn(text, DIGITS);
    size_t fraction = text[whole] == '.' ? strspn(text + whole + 1, DIGITS) : 0;

    *value = 0;
    *divisor = 1;
    for (size_t i = 0; i < whole; i++)
        *value = *value * 10 + (text[i] - '0');
    for (size_t i = 0; i < fraction; i++) {
        *value = *value * 10 + (text[whole + 1 + i] - '0');
        *divisor *= 10;
    }
    return text + whole + (fraction ? fraction + 1 : 0);
}

int units_parse_rate(const char *text, uint64_t *rate_bps)
{
    static const struct {
        const char *name;
        double factor;
    } prefixes[] = {
        {"ki", 0x1p10}, {"mi", 0x1p20}, {"gi", 0x1p30}, {"ti", 0x1p40}, {"k", 1e3},
        {"m", 1e6},     {"g", 1e9},     {"t", 1e12},    {"", 1},
    };
    double rate, divisor;
    const char *unit = parse_decimal(text, &rate, &divisor);
    size_t i = 0;

    while (strncasecmp(unit, prefixes[i].name, strlen(prefixes[i].name)) != 0)
        i++;
    rate = rate * prefixes[i].factor / divisor;

    const char *base = unit + strlen(prefixes[i].name);
    if (strcasecmp(base, "bps") == 0) /* As in tc, these are bytes. */
        rate *= 8;
    else if (*unit && strcasecmp(base, "bit") != 0)
        return -EINVAL;
    if (!(rate >= 1 && rate <= UNITS_HIGHEST_RATE_BPS)) /* Endless digits give NaN. */
        return -EINVAL;
    *rate_bps = (uint64_t)rate;
    return 0;
}

int units_parse_time(const char *text, uint64_t low_ns, uint64_t high_ns, uint64_t *time_ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double time, divisor;
    const char *unit = parse_decimal(text, &time, &divisor);

    for (size_t i = 0; unit != text && i < ARRAY_SIZE(units); i++) {
        double ns = time / divisor;

        if (strcasecmp(unit, units[i]) == 0 && ns >= (double)low_ns && ns <= (double)high_ns) {
            *time_ns = (uint64_t)ns;
            return 0;
        }
        time *= 1000;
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
