/*
 * Turns the journal's measurements into verdicts and a report.
 *
 * A latency victim passes if its median stays within `latency_factor` times its median alone. Any
 * other victim must keep `alpha` of its baseline. That baseline is the lesser of its rate alone and
 * its share, where the share is `share` of the rate at which its kind of load saturates the port.
 *
 * The control is judged in the same way, against baselines of its own. Whether the loads lacked
 * cores is decided from their CPU time alone, and never from the victim's result.
 */
#include <math.h>

#include "bench/matrix/matrix.h"
#include "bench/report/plot.h"

#define ALONE "alone"
#define SHARE "its share"
/* A victim with requests up to this size is judged by message rate, and any other by bandwidth. */
#define SMALL_BYTES 512
/*
 * With more rows, the terminal shows only each attacker's worst row and the rows that missed or
 * failed.
 */
#define MAX_SHOWN_ROWS 120
#define MAX_DISTRIBUTIONS 4
/* Above this fraction of their cores, the CPU limits the loads, and the device does not. */
#define SATURATED_CPU 0.9

/* The measurements by which one pair of a victim and an attacker is judged. */
struct pair_measurements {
    struct measurement alone, saturated, attacked;
    bool is_complete;
};

struct case_pair {
    const struct test_case *victim, *attacker;
};

/* The series by which a row is judged. */
struct judged_series {
    enum series series;
    enum unit unit;
};

static bool look_up(const struct matrix *matrix, enum matrix_phase phase, struct case_pair pair,
                    bool is_control, struct measurement *measurement)
{
    const char *attacker =
        phase == PHASE_ALONE || phase == PHASE_SATURATED ? "" : pair.attacker->name;

    return journal_get(&matrix->journal,
                       (struct journal_key){phase, pair.victim->name, attacker, is_control},
                       measurement);
}

static void look_up_pair(const struct matrix *matrix, struct case_pair pair, bool is_control,
                         struct pair_measurements *found)
{
    struct plan plan = test_case_plan(pair.victim);

    found->is_complete = look_up(matrix, PHASE_ATTACKED, pair, is_control, &found->attacked);
    found->is_complete &= look_up(matrix, PHASE_ALONE, pair, is_control, &found->alone);
    found->is_complete &= look_up(matrix, PHASE_SATURATED, pair, is_control, &found->saturated) ||
                          plan_is_latency(&plan);
}

static uint64_t count_threads(const struct test_case *test_case)
{
    struct plan plan = test_case_plan(test_case);

    return plan.processes * plan.threads *
           (plan_geometry(&plan).has_receives && !plan.storm ? 2 : 1);
}

/*
 * Whether the pair's threads had to compete for CPU time. The loads may use every core except the
 * last, which is the device's. On a machine with one core, they may use a third of that core.
 */
static bool lacks_cores(struct case_pair pair, const struct measurement *measurement)
{
    double cores = fmax(measurement_median(measurement, SERIES_CORES) - 1, 1.0 / 3);

    return (double)(count_threads(pair.victim) + count_threads(pair.attacker)) > cores &&
           measurement_median(measurement, SERIES_BUSY_CORES) >= SATURATED_CPU * cores;
}

/* Returns NaN if the quantiles were not measured, and infinity if no request completed. */
static double p99_of(const struct measurement *measurement)
{
    static const double fractions[] = PLOT_QUANTILES;
    const struct samples *quantiles = &measurement->of[SERIES_QUANTILES];

    for (size_t i = 0; i < min_u64(ARRAY_SIZE(fractions), quantiles->count); i++) {
        if (fractions[i] >= 0.99)
            return quantiles->values[i];
    }
    return NAN;
}

/* Judges the tested deployment or the control, each without regard to the other. */
static struct report_row judge_run(const struct matrix *matrix, struct case_pair pair,
                                   struct judged_series judged, bool is_control)
{
    struct pair_measurements found;

    look_up_pair(matrix, pair, is_control, &found);

    struct report_row row = {
        .unit = judged.unit,
        .figure = found.attacked.of[judged.series],
        .baseline_name = ALONE,
        .baseline = found.alone.of[judged.series],
        .pair = {.busy_cores = measurement_median(&found.attacked, SERIES_BUSY_CORES),
                 .lacks_cores = lacks_cores(pair, &found.attacked),
                 .control_ratio = NAN,
                 .p99_ns = p99_of(&found.attacked),
                 .p99_alone_ns = p99_of(&found.alone)},
        .has_failed = !found.is_complete,
    };
    if (judged.unit == UNIT_NANOSECONDS) {
        row.target.at_most = matrix->latency_factor;
        return row;
    }

    double alone = samples_median(&row.baseline);
    double share = matrix->share * fmax(alone, measurement_median(&found.saturated, judged.series));
    row.target.at_least = matrix->alpha;
    if (share < alone) {
        row.baseline_name = SHARE;
        row.baseline = samples_of(share);
    }
    return row;
}

static struct report_row judge(const struct matrix *matrix, struct case_pair pair,
                               struct judged_series judged)
{
    struct report_row row = judge_run(matrix, pair, judged, false);

    if (matrix->control_kind != CONTROL_NONE) {
        struct report_row control =
            judge_run(matrix, pair, judged, matrix->control_kind == CONTROL_SEPARATE);

        row.pair.control_verdict = row_judge(&control);
        row.pair.control_ratio = row_ratio(&control);
    }
    return row;
}

struct report_row verdicts_judge(const struct matrix *matrix, const struct test_case *victim,
                                 const struct test_case *attacker)
{
    struct plan plan = test_case_plan(victim);
    struct judged_series judged = {SERIES_BITS, UNIT_BITS_PER_S};

    if (plan_is_latency(&plan))
        judged = (struct judged_series){SERIES_MEDIAN, UNIT_NANOSECONDS};
    else if (plan_geometry(&plan).largest_bytes <= SMALL_BYTES)
        judged = (struct judged_series){SERIES_REQUESTS, UNIT_MESSAGES_PER_S};
    return judge(matrix, (struct case_pair){victim, attacker}, judged);
}

/*
 * Adds rows that are judged by the interface's ethtool counters. Returns whether those counters saw
 * the victim's traffic at all.
 */
static bool add_counted_rows(const struct matrix *matrix, struct case_pair pair,
                             struct report *report)
{
    static const struct {
        const char *name;
        struct judged_series judged;
    } counters[] = {
        {"bytes", {SERIES_COUNTED_BITS, UNIT_BITS_PER_S}},
        {"packets", {SERIES_COUNTED_PACKETS, UNIT_MESSAGES_PER_S}},
    };
    struct plan plan = test_case_plan(pair.victim);
    struct pair_measurements found;
    char name[sizeof(report->rows->name)];

    look_up_pair(matrix, pair, false, &found);
    if (!(measurement_median(&found.alone, SERIES_COUNTED_BITS) > 0))
        return false;
    for (size_t i = 0; found.is_complete && !plan_is_latency(&plan) && i < ARRAY_SIZE(counters);
         i++) {
        struct report_row row = judge(matrix, pair, counters[i].judged);

        snprintf(name, sizeof(name), "%s: %s", pair.victim->name, counters[i].name);
        report_add_row(report, pair.attacker->name, name, &row);
    }
    return true;
}

/* Whether `a` is worse than `b`. A margin of NaN means a failure, which is the worst. */
static bool is_worse(const struct report_row *a, const struct report_row *b)
{
    return !isnan(plot_margin(b)) && !(plot_margin(a) >= plot_margin(b));
}

static void shorten_table(struct report *report)
{
    struct report_row *worst = report->rows;

    for (struct report_row *row = report->rows; row < report->rows + report->row_count; row++) {
        row->is_minor = row_judge(row) < VERDICT_MISSED;
        if (strcmp(row->case_name, worst->case_name) != 0)
            worst->is_minor = false;
        if (strcmp(row->case_name, worst->case_name) != 0 || is_worse(row, worst))
            worst = row;
    }
    worst->is_minor = false;
    report_add_note(report, "The terminal's table has each attacker's worst pair, and every pair "
                            "that missed or failed; --json and --html have all.");
}

static void add_distribution(json_t *curves, const char *label,
                             const struct measurement *measurement)
{
    static const double fractions[] = PLOT_QUANTILES;
    const struct samples *quantiles = &measurement->of[SERIES_QUANTILES];
    json_t *curve = plot_add_curve(curves, label);

    for (size_t i = 0; i < min_u64(ARRAY_SIZE(fractions), quantiles->count); i++)
        plot_add_point(curve, fractions[i], quantiles->values[i]);
}

/* Plots the victim's latency alone, and beside the attackers that raise its median most. */
static void add_distributions(const struct matrix *matrix, const struct test_case *victim,
                              struct report *report)
{
    const struct case_list *attackers = &matrix->chosen[SIDE_ATTACKER];
    bool is_drawn[CATALOGUE_MAX_CASES] = {false};
    struct measurement measurement;
    char title[128];

    if (!look_up(matrix, PHASE_ALONE, (struct case_pair){victim, NULL}, false, &measurement))
        return;
    snprintf(title, sizeof(title), "Latency of %s, beside its worst attackers", victim->name);

    json_t *curves = plot_add_distributions(report, title);
    add_distribution(curves, ALONE, &measurement);
    for (size_t drawn = 0; drawn < min_u64(attackers->count, MAX_DISTRIBUTIONS); drawn++) {
        struct measurement worst = {0};
        size_t chosen = 0;

        for (size_t i = 0; i < attackers->count; i++) {
            if (!is_drawn[i] &&
                look_up(matrix, PHASE_ATTACKED, (struct case_pair){victim, attackers->cases[i]},
                        false, &measurement) &&
                !(measurement_median(&measurement, SERIES_MEDIAN) <=
                  measurement_median(&worst, SERIES_MEDIAN))) {
                worst = measurement;
                chosen = i;
            }
        }
        is_drawn[chosen] = true;
        if (worst.of[SERIES_MEDIAN].count)
            add_distribution(curves, attackers->cases[chosen]->name, &worst);
    }
}

static void add_timeline(const struct matrix *matrix, struct report *report)
{
    const char *names[] = {matrix->chosen[SIDE_VICTIM].cases[0]->name,
                           matrix->chosen[SIDE_ATTACKER].cases[0]->name};
    struct measurement measurement;

    if (!journal_get(&matrix->journal,
                     (struct journal_key){PHASE_TIMELINE, names[0], names[1], false}, &measurement))
        return;

    json_t *curves = plot_add_curves(report, "Shares over time, as an attacker comes and goes",
                                     (struct axis){"time", UNIT_NANOSECONDS, SCALE_LINEAR},
                                     (struct axis){"bandwidth", UNIT_BITS_PER_S, SCALE_LINEAR});
    for (enum matrix_side side = 0; side < SIDE_COUNT; side++) {
        json_t *curve = plot_add_curve(curves, names[side]);

        for (size_t i = 0; i < measurement.of[SERIES_TIME].count; i++)
            plot_add_point(
                curve, measurement.of[SERIES_TIME].values[i],
                measurement.of[side == SIDE_VICTIM ? SERIES_BITS : SERIES_RIVAL_BITS].values[i]);
    }
}

static void add_notes(const struct matrix *matrix, bool has_counters, struct report *report)
{
    size_t unjudged = report_count_verdicts(report, VERDICT_CANNOT_JUDGE);

    report_add_note(report,
                    "A victim must keep %g of the lesser of its rate alone and its share, and a "
                    "latency victim's median must stay within %g times alone.",
                    matrix->alpha, matrix->latency_factor);
    if (matrix->control_kind == CONTROL_NONE)
        report_add_note(report,
                        "No control ran, so a pair that is met might pass without isolation too.");
    else
        report_add_note(report,
                        "OFF is the same pair's ratio with isolation off. A pair that also passes "
                        "with isolation off is not contested, and does not count as met.");
    if (unjudged)
        report_add_note(
            report,
            "* In %zu of %zu rows the loads used all of their cores, so the CPU and not the device "
            "was the bottleneck. Use more cores, or a slower software port such as --profile %s. A "
            "storm of control verbs needs a core for each of its threads at any speed.",
            unjudged, report->row_count,
            matrix->deployment.own_port.profile ? "connectx6/300" : TESTBED_SLOW_PROFILE);
    if (*matrix->deployment.monitor_key && !has_counters)
        report_add_note(report,
                        "No counters %s_bytes and _packets saw the victim, so only its own figures "
                        "were judged.",
                        matrix->deployment.monitor_key);
    if (matrix->victim_snapshot.is_software)
        report_add_note(report,
                        "%s has no PCIe bus and no NIC caches, so the PCIe and Cache families show "
                        "nothing about hardware.",
                        matrix->victim_snapshot.device);
}

void verdicts_report(const struct matrix *matrix, struct report *report)
{
    const struct case_list *victims = &matrix->chosen[SIDE_VICTIM],
                           *attackers = &matrix->chosen[SIDE_ATTACKER];
    bool has_counters = false;

    report->has_pairs = true;
    report->headings[0] = "ATTACKER";
    report->headings[1] = "VICTIM";
    report_add_fact(report, "device", snapshot_describe_device(&matrix->victim_snapshot).text);
    report_add_fact(report, "isolation", deployment_describe_isolation(&matrix->deployment).text);
    for (size_t i = 0; i < attackers->count * victims->count; i++) {
        const struct test_case *attacker = attackers->cases[i / victims->count],
                               *victim = victims->cases[i % victims->count];
        struct report_row row = verdicts_judge(matrix, victim, attacker);

        report_add_row(report, attacker->name, victim->name, &row);
        has_counters |= add_counted_rows(matrix, (struct case_pair){victim, attacker}, report);
    }
    add_notes(matrix, has_counters, report);
    if (report->row_count > MAX_SHOWN_ROWS)
        shorten_table(report);
    plot_add_heat_map(report,
                      "Each victim's figure over its baseline: blue is met, orange is missed, and "
                      "grey is not contested or, with *, not judged");
    add_timeline(matrix, report);
    for (size_t i = 0; i < victims->count; i++) {
        struct plan plan = test_case_plan(victims->cases[i]);

        if (plan_is_latency(&plan) && !plan_is_late(&plan))
            add_distributions(matrix, victims->cases[i], report);
    }
}
