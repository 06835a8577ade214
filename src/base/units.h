/*
 * Parses and formats sizes, rates, times and counts. It has no state. Each parser must consume the
 * whole text, and returns 0 or -EINVAL. The parsers accept all that the formatters print, so a
 * space may stand between a number and its unit.
 */
#pragma once

#include <stdint.h>

#include "base/log.h"

/* A decimal whole number from `low` to `high`. */
int units_parse_count(const char *text, uint64_t low, uint64_t high, uint64_t *count);

/* As units_parse_count(), but also accepts hexadecimal after 0x. */
int units_parse_number(const char *text, uint64_t low, uint64_t high, uint64_t *number);

/*
 * Parses the next item of a list such as "0, 8-15", whose numbers are at most `high`. Moves `*list`
 * past the item, or sets it to NULL after the last item.
 */
int units_parse_range(const char **list, uint64_t high, uint64_t *first, uint64_t *last);

/*
 * A size from `low` to `high` bytes, in any letter case: 512, 16K, 1.5 MiB. Every prefix is a power
 * of two. 16KB is refused, since people read that as 16000 too.
 */
int units_parse_size(const char *text, uint64_t low, uint64_t high, uint64_t *size_bytes);

#define UNITS_HIGHEST_RATE_BPS UINT64_C(1000000000000000)

/*
 * A positive rate: 650Mbit, 2.5gbit, 40.2 Gb/s, 10MB/s. A spelling that people read in two ways is
 * refused: a bare number, 10G, 10gb/s, and 10Gbps, which means bytes to tc(8).
 */
int units_parse_rate(const char *text, uint64_t *rate_bps);

/*
 * As units_parse_rate(), for a rate that fairverbs has stored or exported. Here tc's spellings keep
 * tc's meanings: a bare number is bits a second, and "bps" is bytes a second.
 */
int units_parse_stored_rate(const char *text, uint64_t *rate_bps);

/*
 * Each explains why a parser refused `text`, and returns -EINVAL. For an ambiguous text the reason
 * gives the unambiguous spellings. For any other text it is "give " followed by `expected`.
 */
int units_refuse_rate(const char *text, const char *expected, struct reason *reason);
int units_refuse_size(const char *text, const char *expected, struct reason *reason);

/* Events a second, from `low` to `high`: a whole number, or a rate such as 590/s or 5.31 k/s. */
int units_parse_frequency(const char *text, uint64_t low, uint64_t high, uint64_t *per_s);

/* A time from `low_ns` to `high_ns`, with its unit in any letter case: 200us, 1.5ms, 2s. */
int units_parse_time(const char *text, uint64_t low_ns, uint64_t high_ns, uint64_t *time_ns);

/* Short enough to return by value, for use as a printf argument. */
struct units_text {
    char text[24];
};

/* Three significant digits under an SI prefix: (4.02e10, "b/s") gives "40.2 Gb/s". */
struct units_text units_format_si(double value, const char *unit);

/* Three significant digits of ns, us, ms or s. */
struct units_text units_format_time(double ns);

/* Up to four significant digits under a binary prefix: "512 B", "64 KiB", "1.5 GiB". */
struct units_text units_format_size(double size_bytes);
