/* The daemon's settings, from flags and from PeRF's variables. */
#include "config/settings.h"

#include <stdlib.h>

#include "unit.h"

static struct settings settings;

static void parse_beside_perf_variables(int argc, char **argv)
{
    clearenv();
    setenv("PERF_NIC_LINK_BW", "100000", 1);
    setenv("PERF_NIC_MSG_RATE", "12400", 1);
    setenv("PERF_NIC_QPS_CAPA", "9", 1);
    setenv("PERF_CHUNK_SIZE", "8192", 1);
    assert_int_equal(settings_parse(&settings, argc, argv), OPTIONS_PARSED);
}

TEST(perf_variables_keep_their_own_units)
{
    parse_beside_perf_variables(1, (char *[]){"fairverbsd", NULL});
    assert_int_equal(settings.governor.nic_rate_bps, 100000000000);
    assert_int_equal(settings.governor.nic_qp_messages_per_s, 12400000);
    assert_int_equal(settings.governor.nic_qps, 9);
    /* A private daemon inherits its first tenant's variables, which must not bind the rest. */
    assert_int_equal(settings.governor.chunk_bytes, 0);
}

TEST(flags_beat_variables)
{
    char *argv[] = {"fairverbsd",  "--nic-rate=25Gbit", "--nic-qp-message-rate=3000000",
                    "--nic-qps=4", "--chunk-size=32K",  "--bytes-per-wait=none"};

    parse_beside_perf_variables(ARRAY_SIZE(argv), argv);
    assert_int_equal(settings.governor.nic_rate_bps, 25000000000);
    assert_int_equal(settings.governor.nic_qp_messages_per_s, 3000000);
    assert_int_equal(settings.governor.nic_qps, 4);
    assert_int_equal(settings.governor.chunk_bytes, 32 * KIB);
    assert_int_equal(settings.governor.bytes_per_wait, GOVERNOR_NO_WAITS);
}

TEST(a_time_in_seconds_may_leave_out_its_unit)
{
    parse_beside_perf_variables(2, (char *[]){"fairverbsd", "--idle-exit=90"});
    assert_int_equal(settings.idle_exit_ns, 90 * SECOND);
    parse_beside_perf_variables(2, (char *[]){"fairverbsd", "--idle-exit=1.5s"});
    assert_int_equal(settings.idle_exit_ns, 1500 * MILLISECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(perf_variables_keep_their_own_units),
        cmocka_unit_test(flags_beat_variables),
        cmocka_unit_test(a_time_in_seconds_may_leave_out_its_unit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
