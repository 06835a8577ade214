/* The isolation matrix's verdicts, from measurements that the tests put into the journal. */
#include <math.h>

#include "bench/matrix/matrix.h"
#include "unit.h"

#define VICTIM "large_bw_ib_write_bw.sh"
#define ATTACKER "BW-1MB_ib_write_bw.sh"

/* A victim's result beside the attacker. Alone it reaches 100, so it needs 40 to pass. */
struct outcome {
    double rate, busy_cores;
};

static const struct outcome passes = {50, 0.3}, misses = {5, 0.3}, passes_busy = {50, 1},
                            misses_busy = {5, 1}, unmeasured = {NAN, NAN};

static void put_run(struct matrix *matrix, bool is_control, struct outcome outcome, double cores)
{
    struct measurement measurement = {
        .of = {[SERIES_BITS] = samples_of(100), [SERIES_CORES] = samples_of(cores)}};

    journal_put(&matrix->journal, (struct journal_key){PHASE_ALONE, VICTIM, "", is_control},
                &measurement);
    journal_put(&matrix->journal, (struct journal_key){PHASE_SATURATED, VICTIM, "", is_control},
                &measurement);
    measurement.of[SERIES_BITS] = samples_of(outcome.rate);
    measurement.of[SERIES_BUSY_CORES] = samples_of(outcome.busy_cores);
    if (!isnan(outcome.rate))
        journal_put(&matrix->journal,
                    (struct journal_key){PHASE_ATTACKED, VICTIM, ATTACKER, is_control},
                    &measurement);
}

/* Checks the pair's verdict, and whether a report of that pair alone counts as a success. */
static void expect_verdict(enum control_kind kind, struct outcome tested, struct outcome control,
                           double cores, enum target_verdict verdict)
{
    struct matrix matrix = {.alpha = 0.8, .share = 0.5, .control_kind = kind};
    struct report report = {0};
    struct reason reason;

    assert_int_equal(catalogue_select(SIDE_VICTIM, VICTIM, &matrix.chosen[SIDE_VICTIM], &reason),
                     0);
    assert_int_equal(
        catalogue_select(SIDE_ATTACKER, ATTACKER, &matrix.chosen[SIDE_ATTACKER], &reason), 0);
    put_run(&matrix, false, tested, cores);
    put_run(&matrix, true, control, cores);
    verdicts_report(&matrix, &report);
    assert_int_equal(report.row_count, 1);
    assert_int_equal(row_judge(report.rows), verdict);
    assert_int_equal(report_is_met(&report),
                     verdict == VERDICT_MET || verdict == VERDICT_NOT_CONTESTED);
    report_free(&report);
    journal_close(&matrix.journal, true);
}

TEST(a_pair_is_met_only_if_its_control_misses)
{
    expect_verdict(CONTROL_SEPARATE, passes, misses, 2, VERDICT_MET);
    expect_verdict(CONTROL_SEPARATE, passes, passes, 2, VERDICT_NOT_CONTESTED);
    expect_verdict(CONTROL_SEPARATE, passes, misses_busy, 2, VERDICT_CANNOT_JUDGE);
    expect_verdict(CONTROL_SEPARATE, passes, unmeasured, 2, VERDICT_FAILED);
}

TEST(no_control_excuses_a_miss)
{
    const struct outcome controls[] = {passes, misses, misses_busy, unmeasured};

    for (size_t i = 0; i < ARRAY_SIZE(controls); i++)
        expect_verdict(CONTROL_SEPARATE, misses, controls[i], 2, VERDICT_MISSED);
}

TEST(isolation_off_never_meets_a_target)
{
    expect_verdict(CONTROL_SAME, passes, misses, 2, VERDICT_NOT_CONTESTED);
    expect_verdict(CONTROL_SAME, misses, passes, 2, VERDICT_MISSED);
}

TEST(a_lack_of_cores_voids_a_pass_as_well_as_a_miss)
{
    expect_verdict(CONTROL_NONE, passes_busy, unmeasured, 2, VERDICT_CANNOT_JUDGE);
    expect_verdict(CONTROL_NONE, misses_busy, unmeasured, 2, VERDICT_CANNOT_JUDGE);
}

TEST(threads_that_spin_on_their_own_cores_are_judged)
{
    expect_verdict(CONTROL_NONE, (struct outcome){50, 2}, unmeasured, 3, VERDICT_MET);
    expect_verdict(CONTROL_NONE, (struct outcome){5, 2}, unmeasured, 3, VERDICT_MISSED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pair_is_met_only_if_its_control_misses),
        cmocka_unit_test(no_control_excuses_a_miss),
        cmocka_unit_test(isolation_off_never_meets_a_target),
        cmocka_unit_test(a_lack_of_cores_voids_a_pass_as_well_as_a_miss),
        cmocka_unit_test(threads_that_spin_on_their_own_cores_are_judged),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
