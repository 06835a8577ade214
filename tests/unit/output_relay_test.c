#include "base/os/output_relay.h"

#include <stdio.h>
#include <unistd.h>

#include "base/util.h"
#include "unit.h"

/* The test would hang on a plain pipe, so an alarm ends it. */
static void writer_does_not_wait_for_a_stalled_reader(void **state)
{
    static char bytes[4 * MIB];
    struct output_relay relay;
    int ends[2];

    (void)state;
    alarm(60);
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(output_relay_start(&relay, ends[1]), 0);
    for (size_t at = 0; at < sizeof(bytes); at += KIB)
        write(ends[1], bytes + at, KIB);
    assert_true(read(ends[0], bytes, sizeof(bytes)) > 0);
    close(ends[0]);
    output_relay_stop(&relay);
    close(ends[1]);
}

static void stopping_passes_on_the_rest_and_restores_the_descriptor(void **state)
{
    struct output_relay relay;
    char text[32] = "";
    int ends[2];

    (void)state;
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(output_relay_start(&relay, ends[1]), 0);
    dprintf(ends[1], "relayed ");
    output_relay_stop(&relay);
    dprintf(ends[1], "direct");
    assert_true(read(ends[0], text, sizeof(text) - 1) > 0);
    assert_string_equal(text, "relayed direct");
    close(ends[0]);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writer_does_not_wait_for_a_stalled_reader),
        cmocka_unit_test(stopping_passes_on_the_rest_and_restores_the_descriptor),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
