#include "base/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log_limit.h"
#include "unit.h"

#define THREADS 4
#define REPEATS 10000
#define CHILDREN 20

static struct log_limit limit;

static int forget(void **state)
{
    (void)state;
    memset(&limit, 0, sizeof(limit));
    return 0;
}

/* How many of `count` lines are printed. Each has its index between the two texts. */
static int count_printed(const char *before, const char *after, int count, uint64_t now_ns)
{
    int printed = 0;

    for (int i = 0; i < count; i++) {
        char text[100];

        snprintf(text, sizeof(text), "%s%d%s", before, i, after);
        printed += log_limit_judge(&limit, text, now_ns) != LOG_OMIT;
    }
    return printed;
}

TEST(a_repeated_line_gets_a_burst_and_then_a_trickle)
{
    struct log_omission omission;

    for (int i = 1; i < LOG_SAME_BURST; i++)
        assert_int_equal(log_limit_judge(&limit, "full", SECOND), LOG_PRINT);
    assert_int_equal(log_limit_judge(&limit, "full", SECOND), LOG_PRINT_LAST);
    for (int i = 0; i < 7; i++)
        assert_int_equal(log_limit_judge(&limit, "full", SECOND + LOG_REFILL_NS - 1), LOG_OMIT);
    assert_false(log_limit_take_omission(&limit, SECOND + LOG_REFILL_NS - 1, &omission));

    assert_true(log_limit_take_omission(&limit, SECOND + LOG_REFILL_NS, &omission));
    assert_int_equal(omission.count, 7);
    assert_string_equal(omission.text, "full");
    assert_false(log_limit_take_omission(&limit, NEVER, &omission));
    assert_int_equal(log_limit_judge(&limit, "full", SECOND + LOG_REFILL_NS), LOG_PRINT_LAST);
    assert_int_equal(log_limit_judge(&limit, "full", SECOND + LOG_REFILL_NS), LOG_OMIT);
}

TEST(a_changing_figure_does_not_escape_the_limit)
{
    assert_int_equal(count_printed("cannot register ", " bytes", 5000, SECOND), LOG_SIMILAR_BURST);
    assert_int_equal(count_printed("no region at 0x", ": gone", 5000, SECOND), LOG_SIMILAR_BURST);
    assert_int_equal(count_printed("it took 1.", " ms", 5000, SECOND), LOG_SIMILAR_BURST);
}

TEST(distinct_lines_are_all_printed_and_do_not_free_a_repeating_one)
{
    for (int i = 0; i < LOG_SAME_BURST; i++)
        log_limit_judge(&limit, "full", SECOND);
    assert_int_equal(count_printed("tenant 'job-", "' has left", 5000, SECOND), 5000);
    assert_int_equal(count_printed("a client at 127.0.0.", " is silent", 250, SECOND), 250);
    assert_int_equal(count_printed("[", "/2000] measuring", 2000, SECOND), 2000);
    assert_int_equal(log_limit_judge(&limit, "full", SECOND), LOG_OMIT);
}

TEST(no_line_goes_uncounted_when_the_table_is_full)
{
    struct log_omission omission;
    uint64_t accounted = 0;

    for (int kind = 0; kind < 4 * LOG_BUCKETS; kind++) {
        char text[16];

        snprintf(text, sizeof(text), "kind-%d", kind);
        for (int i = 0; i < 50; i++)
            accounted += log_limit_judge(&limit, text, SECOND) != LOG_OMIT;
    }
    while (log_limit_take_omission(&limit, NEVER, &omission))
        accounted += omission.count;
    assert_int_equal(accounted, 4 * LOG_BUCKETS * 50);
}

static void *repeat_failure(void *argument)
{
    for (int i = 0; i < REPEATS; i++) {
        errno = EDOM;
        log_line("the quota is used up");
        if (errno != EDOM)
            abort();
    }
    return argument;
}

/* Forks while other threads hold the log's lock, and have omissions to report. */
static void be_a_noisy_program(void)
{
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, repeat_failure, NULL);
    for (int i = 0; i < CHILDREN; i++) {
        if (fork() == 0) {
            log_line("the quota is used up");
            _exit(0);
        }
        wait(NULL);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 1000; i++)
        log_line_always("the policy has changed");
    exit(0);
}

TEST(threads_and_children_account_for_every_line_by_the_exit)
{
    uint64_t printed = 0, omitted = 0, records = 0;
    char line[300];
    int ends[2], status;

    assert_int_equal(pipe(ends), 0);
    fflush(NULL);
    if (fork() == 0) {
        dup2(ends[1], STDERR_FILENO);
        be_a_noisy_program();
    }
    close(ends[1]);

    FILE *log = fdopen(ends[0], "r");
    while (fgets(line, sizeof(line), log)) {
        const char *count = strstr(line, "left out "), *text = strstr(line, "the quota is used up");

        omitted += count && text ? strtoull(count + strlen("left out "), NULL, 10) : 0;
        printed += !count && text;
        records += strcmp(line, "fairverbs: the policy has changed\n") == 0;
    }
    fclose(log);
    wait(&status);
    assert_int_equal(status, 0);
    assert_int_equal(printed + omitted, THREADS * REPEATS + CHILDREN);
    assert_in_range(printed, LOG_SAME_BURST + CHILDREN, REPEATS / 2);
    assert_int_equal(records, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_repeated_line_gets_a_burst_and_then_a_trickle, forget),
        cmocka_unit_test_setup(a_changing_figure_does_not_escape_the_limit, forget),
        cmocka_unit_test_setup(distinct_lines_are_all_printed_and_do_not_free_a_repeating_one,
                               forget),
        cmocka_unit_test_setup(no_line_goes_uncounted_when_the_table_is_full, forget),
        cmocka_unit_test(threads_and_children_account_for_every_line_by_the_exit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
