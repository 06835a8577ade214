#include "base/units.h"

#include <errno.h>
#include <stdio.h>

#include "base/util.h"
#include "unit.h"

static uint64_t rate_of(const char *text)
{
    uint64_t rate_bps = 0;

    if (units_parse_rate(text, &rate_bps))
        fail_msg("'%s' was refused", text);
    return rate_bps;
}

TEST(rates_name_bits_or_bytes)
{
    assert_int_equal(rate_of("10Gbit"), 10000000000);
    assert_int_equal(rate_of("650mBIT"), 650000000);
    assert_int_equal(rate_of("2.5gbit"), 2500000000);
    assert_int_equal(rate_of(".5Kbit"), 500);
    assert_int_equal(rate_of("007kbit"), 7000);
    assert_int_equal(rate_of("1Tbit"), 1000000000000);
    assert_int_equal(rate_of("1Gibit"), GIB);
    assert_int_equal(rate_of("10MBps"), 80000000);
    assert_int_equal(rate_of("10MB/s"), 80000000);
    assert_int_equal(rate_of("10Gb/s"), 10000000000);
    assert_int_equal(rate_of("302 kb/s"), 302000);
    assert_int_equal(rate_of("400 Gb/sec"), 400000000000);
    assert_int_equal(rate_of("1 Gbit/s"), 1000000000);
    assert_int_equal(rate_of("1KiBps"), 8 * KIB);
    assert_int_equal(rate_of("9bit"), 9);
}

static void expect_cause(int (*refuse)(const char *, const char *, struct reason *),
                         const char *text, const char *first, const char *second)
{
    struct reason reason;

    assert_int_equal(refuse(text, "another", &reason), -EINVAL);
    if (!strstr(reason.text, first) || !strstr(reason.text, second))
        fail_msg("'%s' was refused with '%s'", text, reason.text);
}

TEST(ambiguous_rates_are_refused_with_both_forms)
{
    static const char *const cases[][3] = {
        {"10Gbps", " 10Gbit ", " 10GB/s "}, {"2.5 mbps", " 2.5Mbit ", " 2.5MB/s "},
        {"10GBPS", " 10Gbit ", " 10GB/s "}, {"10gb/s", " 10Gbit ", " 10GB/s "},
        {"10GB/S", " 10Gbit ", " 10GB/s "}, {"1Kibps", " 1Kibit ", " 1KiB/s "},
        {"10G", " 10Gbit ", " 10GB/s "},    {"10Gb", " 10Gbit ", " 10GB/s "},
        {"100", " 100bit ", " 100Gbit"},    {"5000000", " 5000000bit ", " 5000000B/s "},
        {"fast", "give another", ""},       {"0", "give another", ""},
    };
    uint64_t rate_bps;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        if (units_parse_rate(cases[i][0], &rate_bps) != -EINVAL)
            fail_msg("'%s' was taken", cases[i][0]);
        expect_cause(units_refuse_rate, cases[i][0], cases[i][1], cases[i][2]);
    }
}

TEST(stored_rates_keep_the_meanings_of_tc)
{
    static const struct {
        const char *text;
        uint64_t rate_bps;
    } cases[] = {{"100", 100},           {"100.9", 100}, {"10Gbps", 80000000000},
                 {"1KIBPS", 8 * KIB},    {"5bps", 40},   {"2.01gbit", 2010000000},
                 {"10Gb/s", 10000000000}};
    uint64_t rate_bps;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(units_parse_stored_rate(cases[i].text, &rate_bps), 0);
        assert_int_equal(rate_bps, cases[i].rate_bps);
    }
    assert_int_equal(units_parse_stored_rate("10G", &rate_bps), -EINVAL);
}

TEST(ambiguous_sizes_are_refused_with_both_forms)
{
    uint64_t size;

    assert_int_equal(units_parse_size("1.5 GB", 1, UINT64_MAX, &size), -EINVAL);
    expect_cause(units_refuse_size, "1.5 GB", " 1.5GiB ", " 1500000000 ");
    expect_cause(units_refuse_size, "16kb", " 16KiB ", " 16000 ");
    expect_cause(units_refuse_size, "16KiB", "give another", "");
}

TEST(frequencies_are_counts_or_have_a_unit)
{
    static const char *const refused[] = {"5k", "5 m/s", "0.5/s", "/s", "k/s", "1.5", "2 G/s"};
    uint64_t per_s;

    assert_int_equal(units_parse_frequency("590", 1, 1000000000, &per_s), 0);
    assert_int_equal(per_s, 590);
    assert_int_equal(units_parse_frequency("5.31 k/s", 1, 1000000000, &per_s), 0);
    assert_int_equal(per_s, 5310);
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
        if (units_parse_frequency(refused[i], 1, 1000000000, &per_s) != -EINVAL)
            fail_msg("'%s' was taken", refused[i]);
    }
}

static int parse_any_rate(const char *text, uint64_t low, uint64_t high, uint64_t *rate_bps)
{
    (void)low, (void)high;
    return units_parse_rate(text, rate_bps);
}

static void expect_read_back(int (*parse)(const char *, uint64_t, uint64_t, uint64_t *),
                             struct units_text printed, uint64_t value)
{
    uint64_t read = 0;

    if (parse(printed.text, 1, UINT64_MAX, &read) || read < value - value / 200 ||
        read > value + value / 200)
        fail_msg("%ju was printed as '%s', and read as %ju", (uintmax_t)value, printed.text,
                 (uintmax_t)read);
}

TEST(all_that_is_printed_is_read_back)
{
    for (uint64_t value = 1; value < UNITS_HIGHEST_RATE_BPS; value += 1 + value / 3000) {
        expect_read_back(parse_any_rate, units_format_si((double)value, "b/s"), value);
        expect_read_back(units_parse_frequency, units_format_si((double)value, "/s"), value);
        expect_read_back(units_parse_size, units_format_size((double)value), value);
        expect_read_back(units_parse_time, units_format_time((double)value), value);
    }
    expect_read_back(units_parse_time, (struct units_text){"2.1 \u00b5s"}, 2100);
}

TEST(decimal_rates_are_exact)
{
    for (unsigned hundredths = 1; hundredths < 10000; hundredths++) {
        char text[32];

        snprintf(text, sizeof(text), "%u.%02uGbit", hundredths / 100, hundredths % 100);
        assert_int_equal(rate_of(text), hundredths * UINT64_C(10000000));
    }
}

TEST(odd_rates_are_refused)
{
    static const char *const texts[] = {
        "",       "Gbit",    ".",       "0",     "0Gbit",  "0.1bit",    "-1Gbit", "+1Gbit",
        " 1Gbit", "1  Gbit", "1Gbit ",  "1 ",    "1Gb/h",  "1Gbits",    "1Gbit/", "1e9",
        "0x10",   "inf",     "1,5Gbit", "1.2.3", "1.Gbit", "99999Tbit", "1Pbit",  "1ibit",
    };
    char endless[800];
    uint64_t rate_bps = 7;

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (units_parse_rate(texts[i], &rate_bps) != -EINVAL)
            fail_msg("'%s' was taken", texts[i]);
    }
    snprintf(endless, sizeof(endless), "0.1%0700dbit", 0);
    assert_int_equal(units_parse_rate(endless, &rate_bps), -EINVAL);
    assert_int_equal(rate_bps, 7);
}

TEST(counts_are_plain_decimals_within_bounds)
{
    static const char *const refused[] = {"",   "1",   "11",  "-5",  "+5",  " 5",
                                          "5 ", "5.0", "0x5", "1e1", "five"};
    uint64_t count;

    assert_int_equal(units_parse_count("2", 2, 10, &count), 0);
    assert_int_equal(count, 2);
    assert_int_equal(units_parse_count("010", 2, 10, &count), 0);
    assert_int_equal(count, 10);
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
        if (units_parse_count(refused[i], 2, 10, &count) != -EINVAL)
            fail_msg("'%s' was taken", refused[i]);
    }
    assert_int_equal(units_parse_count("18446744073709551615", 0, UINT64_MAX, &count), 0);
    assert_int_equal(count, UINT64_MAX);
    assert_int_equal(units_parse_count("18446744073709551616", 0, UINT64_MAX, &count), -EINVAL);
}

TEST(sizes_are_powers_of_two_within_bounds)
{
    static const char *const refused[] = {"",
                                          "K",
                                          "0",
                                          "-1",
                                          " 1",
                                          "1.5",
                                          "16KB",
                                          "1T",
                                          "5G",
                                          "17179869185G",
                                          "18446744073709551617"};
    uint64_t size;

    assert_int_equal(units_parse_size("1000", 1, 4 * GIB, &size), 0);
    assert_int_equal(size, 1000);
    assert_int_equal(units_parse_size("16k", 1, 4 * GIB, &size), 0);
    assert_int_equal(size, 16384);
    assert_int_equal(units_parse_size("4G", 1, 4 * GIB, &size), 0);
    assert_int_equal(size, 4294967296);
    assert_int_equal(units_parse_size("1.5 MiB", 1, 4 * GIB, &size), 0);
    assert_int_equal(size, 1572864);
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_int_equal(units_parse_size(refused[i], 1, 4 * GIB, &size), -EINVAL);
}

TEST(figures_have_three_significant_digits)
{
    assert_string_equal(units_format_si(0, "b/s").text, "0 b/s");
    assert_string_equal(units_format_si(999.4, "b/s").text, "999 b/s");
    assert_string_equal(units_format_si(999.6, "b/s").text, "1.00 kb/s");
    assert_string_equal(units_format_si(9996, "b/s").text, "10.0 kb/s");
    assert_string_equal(units_format_si(99960, "b/s").text, "100 kb/s");
    assert_string_equal(units_format_si(4.02e10, "b/s").text, "40.2 Gb/s");
    assert_string_equal(units_format_si(5e15, "b/s").text, "5000 Tb/s");
    assert_string_equal(units_format_time(850).text, "850 ns");
    assert_string_equal(units_format_time(1234).text, "1.23 us");
    assert_string_equal(units_format_time(999999).text, "1.00 ms");
    assert_string_equal(units_format_time(3.6e12).text, "3600 s");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rates_name_bits_or_bytes),
        cmocka_unit_test(ambiguous_rates_are_refused_with_both_forms),
        cmocka_unit_test(stored_rates_keep_the_meanings_of_tc),
        cmocka_unit_test(ambiguous_sizes_are_refused_with_both_forms),
        cmocka_unit_test(frequencies_are_counts_or_have_a_unit),
        cmocka_unit_test(all_that_is_printed_is_read_back),
        cmocka_unit_test(decimal_rates_are_exact),
        cmocka_unit_test(odd_rates_are_refused),
        cmocka_unit_test(counts_are_plain_decimals_within_bounds),
        cmocka_unit_test(sizes_are_powers_of_two_within_bounds),
        cmocka_unit_test(figures_have_three_significant_digits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
