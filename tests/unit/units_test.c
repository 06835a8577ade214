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

TEST(rates_are_read_as_tc_reads_them)
{
    assert_int_equal(rate_of("10Gbit"), 10000000000);
    assert_int_equal(rate_of("650mBIT"), 650000000);
    assert_int_equal(rate_of("2.5gbit"), 2500000000);
    assert_int_equal(rate_of(".5Kbit"), 500);
    assert_int_equal(rate_of("007kbit"), 7000);
    assert_int_equal(rate_of("1Tbit"), 1000000000000);
    assert_int_equal(rate_of("1Gibit"), GIB);
    assert_int_equal(rate_of("10MBps"), 80000000);
    assert_int_equal(rate_of("10mbps"), 80000000);
    assert_int_equal(rate_of("1KiBps"), 8 * KIB);
    assert_int_equal(rate_of("9bit"), 9);
    assert_int_equal(rate_of("12345"), 12345);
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
        "",       "Gbit",   ".",       "0",     "0Gbit",  "0.1bit",    "-1Gbit",  "+1Gbit",
        " 1Gbit", "1 Gbit", "1Gbit ",  "1G",    "1Gb",    "1Gbits",    "1Gbit/s", "1e9",
        "0x10",   "inf",    "1,5Gbit", "1.2.3", "1.Gbit", "99999Tbit", "1Pbit",   "1ibit",
    };
    char endless[800];
    uint64_t rate_bps = 7;

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        if (units_parse_rate(texts[i], &rate_bps) != -EINVAL)
            fail_msg("'%s' was taken", texts[i]);
    }
    /* Digits and divisor both overflow, and their quotient is not a number. */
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
                                          "1.5M",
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
        cmocka_unit_test(rates_are_read_as_tc_reads_them),
        cmocka_unit_test(decimal_rates_are_exact),
        cmocka_unit_test(odd_rates_are_refused),
        cmocka_unit_test(counts_are_plain_decimals_within_bounds),
        cmocka_unit_test(sizes_are_powers_of_two_within_bounds),
        cmocka_unit_test(figures_have_three_significant_digits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
