#include "sched/delay_line.h"

#include "random.h"
#include "unit.h"

#define ENTRIES 20000

static void expect_delay(uint64_t delay_ns, uint64_t longest_gap_ns, uint32_t first_index)
{
    static uint64_t entered_ns[ENTRIES];
    struct delay_line line = {.entered = first_index, .released = first_index};
    struct random random = {delay_ns};
    uint64_t now_ns = SECOND, next_entry_ns = now_ns;
    uint32_t entered = 0, released = 0;

    while (released < ENTRIES) {
        if (entered < ENTRIES && now_ns == next_entry_ns) {
            entered_ns[entered++] = now_ns;
            delay_line_enter(&line, first_index + entered, now_ns + delay_ns, delay_ns, now_ns);
            assert_in_range(line.mark_count, 1, DELAY_LINE_MARKS);
            next_entry_ns =
                entered < ENTRIES ? now_ns + random_below(&random, longest_gap_ns) : NEVER;
        }
        for (uint32_t end = delay_line_advance(&line, now_ns); first_index + released != end;
             released++)
            assert_in_range(now_ns - entered_ns[released], delay_ns,
                            delay_ns + delay_ns / DELAY_LINE_STEPS + 1);
        now_ns = min_u64(next_entry_ns, delay_line_next_ns(&line));
    }
    assert_true(now_ns == NEVER);
}

TEST(no_entry_is_early_or_more_than_a_step_late)
{
    static const uint64_t delays_ns[] = {100, 111, 1500, 150 * MICROSECOND, SECOND};

    for (size_t i = 0; i < ARRAY_SIZE(delays_ns); i++) {
        expect_delay(delays_ns[i], 2 + delays_ns[i] / 100, 0);
        expect_delay(delays_ns[i], delays_ns[i] / 5, UINT32_MAX - 100);
        expect_delay(delays_ns[i], 3 * delays_ns[i], 0);
    }
}

TEST(an_entry_that_is_due_sooner_waits_for_those_before_it)
{
    struct delay_line line = {0};

    delay_line_enter(&line, 3, 2000, 1000, 1000);
    delay_line_enter(&line, 4, 1100, 1000, 1100);
    assert_int_equal(delay_line_advance(&line, 1999), 0);
    assert_int_equal(delay_line_advance(&line, 2000), 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_entry_is_early_or_more_than_a_step_late),
        cmocka_unit_test(an_entry_that_is_due_sooner_waits_for_those_before_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
