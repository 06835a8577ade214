/*
 * Turns the journal's measurements into verdicts and a report.
 *
 * A latency victim passes if its median stays within `latency_factor` times its median alone. Any
 * other victim must keep `alpha` of its baseline. That baseline is the lesser of its rate alone and
 * its share, where the share is `share` of the rate at which its kind of load saturates the port.
 */
#include <math.h>

#include "bench/matrix/matrix.h"
#include "bench/report/plot.h"

#define ALONE "alone"
#define SHARE "its share"
/* A victim with requests up to this size is judged by message rate, and any other by bandwidth. */
#define SMALL_BYTES 512
/*
 * With more rows, the terminal shows only each attacker's worst row and the rows that are not met.
 */
#define MAX_SHOWN_ROWS 120
#define MAX_DISTRIBUTIONS 4

/* The measurements by which one pair of a victim and an attacker is judged. */
struct pair_measurements {
    struct measurement alone, saturated, attacked;
    bool is_complete, is_repeated;
};

/*
 * Uses the pair's latest phase. A retry has baselines of its own; other phases share the victim's.
 */
static void look_up(const struct matrix *matrix, const char *victim, const char *attacker,
                    bool is_latency, struct pair_measurements *found)
{
    const struct journal *journal = &matrix->journal;
    enum matrix_phase phase = PHASE_RETRY;

    while (phase >= PHASE_ATTACKED &&
           !journal_get(journal, (struct journal_key){phase, victim, attacker}, &found->attacked))
        phase--;

    const char *owner = phase == PHASE_RETRY ? attacker : "";
    found->is_complete = phase >= PHASE_ATTACKED;
    found->is_repeated = phase > PHASE_ATTACKED;
    found->is_complete &=
        journal_get(journal, (struct journal_key){PHASE_ALONE, victim, owner}, &found->alone);
    found->is_complete &= journal_get(journal, (struct journal_key){PHASE_SATURATED, victim, owner},
                                      &found->saturated) ||
                          is_latency;
}

static struct report_row judge_latency(const struct matrix *matrix,
                                       const struct pair_measurements *found)
{
    return (struct report_row){
        .unit = UNIT_NANOSECONDS,
        .figure = found->attacked.of[SERIES_MEDIAN],
        .baseline_name = ALONE,
        .baseline = found->alone.of[SERIES_MEDIAN],
        .target.at_most = matrix->latency_factor,
        .has_failed = !found->is_complete,
        .is_marked = found->is_repeated,
    };
}

static struct report_row judge_rate(const struct matrix *matrix,
                                    const struct pair_measurements *found, enum series series,
                                    enum unit unit)
{
    double alone = measurement_median(&found->alone, series);
    double share = matrix->share * fmax(alone, measurement_median(&found->saturated, series));

    return (struct report_row){
        .unit = unit,
        .figure = found->attacked.of[series],
        .baseline_name = share < alone ? SHARE : ALONE,
        .baseline = share < alone ? samples_of(share) : found->alone.of[series],
        .target.at_least = matrix->alpha,
        .has_failed = !found->is_complete,
        .is_marked = found->is_repeated,
    };
}

struct report_row verdicts_judge(const struct matrix *matrix, const struct test_case *victim,
                                 const struct test_case *attacker)
{
    struct plan plan = test_case_plan(victim);
    struct pair_measurements found;

    look_up(matrix, victim->name, attacker->name, plan_is_latency(&plan), &found);
    if (plan_is_latency(&plan))
        return judge_latency(matrix, &found);
    return plan_geometry(&plan).largest_bytes <= SMALL_BYTES
               ? judge_rate(matrix, &found, SERIES_REQUESTS, UNIT_MESSAGES_PER_S)
               : judge_rate(matrix, &found, SERIES_BITS, UNIT_BITS_PER_S);
}

/*
 * Adds rows that are judged by the interface's ethtool counters. Returns whether those counters saw
 * the victim's traffic at all.
 */
static bool add_counted_rows(const struct matrix *matrix, const struct test_case *victim,
                             const struct test_case *attacker, struct report *report)
{
    struct pair_measurements found;
    char name[sizeof(report->rows->name)];

    look_up(matrix, victim->name, attacker->name, false, &found);
    if (!(measurement_median(&found.alone, SERIES_COUNTED_BITS) > 0))
        return false;
    for (int is_packets = 0; found.is_complete && is_packets < 2; is_packets++) {
        struct report_row row = judge_rate(matrix, &found, SERIES_COUNTED_BITS + is_packets,
                                           is_packets ? UNIT_MESSAGES_PER_S : UNIT_BITS_PER_S);

        snprintf(name, sizeof(name), "%s: %s", victim->name, is_packets ? "packets" : "bytes");
        report_add_row(report, attacker->name, name, &row);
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
        row->is_minor = row_judge(row) == VERDICT_MET;
        if (strcmp(row->case_name, worst->case_name) != 0)
            worst->is_minor = false;
        if (strcmp(row->case_name, worst->case_name) != 0 || is_worse(row, worst))
            worst = row;
    }
    worst->is_minor = false;
    report_add_note(report, "The terminal's table has each attacker's worst pair, and every pair "
                            "that is not met; --json and --html have all.");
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

    if (!journal_get(&matrix->journal, (struct journal_key){PHASE_ALONE, victim->name, ""},
                     &measurement))
        return;
    snprintf(title, sizeof(title), "Latency of %s, beside its worst attackers", victim->name);

    json_t *curves = plot_add_distributions(report, title);
    add_distribution(curves, ALONE, &measurement);
    for (size_t drawn = 0; drawn < min_u64(attackers->count, MAX_DISTRIBUTIONS); drawn++) {
        struct measurement worst = {0};
        size_t chosen = 0;

        for (size_t i = 0; i < attackers->count; i++) {
            if (!is_drawn[i] &&
                journal_get(
                    &matrix->journal,
                    (struct journal_key){PHASE_ATTACKED, victim->name, attackers->cases[i]->name},
                    &measurement) &&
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

    if (!journal_get(&matrix->journal, (struct journal_key){PHASE_TIMELINE, names[0], names[1]},
                     &measurement))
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
    size_t marked = 0;

    for (size_t i = 0; i < report->row_count; i++)
        marked += report->rows[i].is_marked;
    report_add_note(report,
                    "A victim must keep %g of the lesser of its rate alone and its share, and a "
                    "latency victim's median must stay within %g times alone.",
                    matrix->alpha, matrix->latency_factor);
    if (marked)
        report_add_note(report,
                        "* %zu of %zu rows missed at first, and were measured again: where threads "
                        "outnumbered cores, with the attacker given only the CPU time that the "
                        "victim left; and after a near miss, with new baselines.",
                        marked, report->row_count);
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

    report->headings[0] = "ATTACKER";
    report->headings[1] = "VICTIM";
    report_add_fact(report, "device", snapshot_describe_device(&matrix->victim_snapshot).text);
    report_add_fact(report, "isolation", deployment_describe_isolation(&matrix->deployment).text);
    for (size_t i = 0; i < attackers->count * victims->count; i++) {
        const struct test_case *attacker = attackers->cases[i / victims->count],
                               *victim = victims->cases[i % victims->count];
        struct report_row row = verdicts_judge(matrix, victim, attacker);

        report_add_row(report, attacker->name, victim->name, &row);
        has_counters |= add_counted_rows(matrix, victim, attacker, report);
    }
    add_notes(matrix, has_counters, report);
    if (report->row_count > MAX_SHOWN_ROWS)
        shorten_table(report);
    plot_add_heat_map(report,
                      "Each victim's figure over its baseline: blue is met, and orange is missed");
    add_timeline(matrix, report);
    for (size_t i = 0; i < victims->count; i++) {
        struct plan plan = test_case_plan(victims->cases[i]);

        if (plan_is_latency(&plan))
            add_distributions(matrix, victims->cases[i], report);
    }
}
