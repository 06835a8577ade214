/* Quantities as people write them. Each parser returns 0 or -EINVAL, and takes the whole text. */
#pragma once

#include <stdint.h>

/* A decimal whole number from `low` to `high`. */
int units_parse_count(const char *text, uint64_t low, uint64_t high, uint64_t *count);

/* The same, or in hexadecimal after 0x. */
int units_parse_number(const char *text, uint64_t low, uint64_t high, uint64_t *number);

/*
 * The next item of a list such as "0, 8-15", of numbers up to `high`. It moves `*list` past the
 * item, or to NULL after the last.
 */
int units_parse_range(const char **list, uint64_t high, uint64_t *first, uint64_t *last);

/* A size from `low` to `high` bytes. K, M, G and T, in any letter case, are powers of two. */
int units_parse_size(const char *text, uint64_t low, uint64_t high, uint64_t *size_bytes);

#define UNITS_HIGHEST_RATE_BPS UINT64_C(1000000000000000)

/* A positive rate as tc(8) writes it, in any letter case: 650Mbit, 2.5gbit, 10MBps, 1Gibit. */
int units_parse_rate(const char *text, uint64_t *rate_bps);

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
