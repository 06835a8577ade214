#include "bench/harness/suite.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/report/plot.h"
#include "tools/common/interrupt.h"

static const struct {
    enum unit unit;
    const char *as_baseline;
} quantities[QUANTITY_COUNT] = {
    [QUANTITY_BANDWIDTH] = {UNIT_BITS_PER_S, NULL},
    [QUANTITY_BANDWIDTH_ALONE] = {UNIT_BITS_PER_S, "alone"},
    [QUANTITY_MESSAGE_RATE] = {UNIT_MESSAGES_PER_S, NULL},
    [QUANTITY_MESSAGE_RATE_ALONE] = {UNIT_MESSAGES_PER_S, "alone"},
    [QUANTITY_CLIENT_CPU] = {UNIT_CORES, NULL},
    [QUANTITY_MEDIAN] = {UNIT_NANOSECONDS, NULL},
    [QUANTITY_MEDIAN_ALONE] = {UNIT_NANOSECONDS, "alone"},
    [QUANTITY_P99] = {UNIT_NANOSECONDS, NULL},
    [QUANTITY_P99_ALONE] = {UNIT_NANOSECONDS, "alone"},
    [QUANTITY_RIVAL_BANDWIDTH] = {UNIT_BITS_PER_S, "the other"},
    [QUANTITY_RIVAL_MESSAGE_RATE] = {UNIT_MESSAGES_PER_S, "the other"},
    [QUANTITY_RIVAL_MEDIAN] = {UNIT_NANOSECONDS, "the other"},
    [QUANTITY_RIVAL_BANDWIDTH_ALONE] = {UNIT_BITS_PER_S, "alone"},
    [QUANTITY_RIVAL_MESSAGE_RATE_ALONE] = {UNIT_MESSAGES_PER_S, "alone"},
    [QUANTITY_RIVAL_MEDIAN_ALONE] = {UNIT_NANOSECONDS, "alone"},
    [QUANTITY_PEER_BANDWIDTH] = {UNIT_BITS_PER_S, NULL},
    [QUANTITY_PEER_MESSAGE_RATE] = {UNIT_MESSAGES_PER_S, NULL},
    [QUANTITY_PEER_MEDIAN] = {UNIT_NANOSECONDS, NULL},
    [QUANTITY_RAW_BANDWIDTH] = {UNIT_BITS_PER_S, "raw UD"},
    [QUANTITY_RAW_MESSAGE_RATE] = {UNIT_MESSAGES_PER_S, "raw UD"},
    [QUANTITY_RAW_MEDIAN] = {UNIT_NANOSECONDS, "raw UD"},
    [QUANTITY_TCP_MEDIAN] = {UNIT_NANOSECONDS, "echo, TCP"},
    [QUANTITY_YIELD_MEDIAN] = {UNIT_NANOSECONDS, NULL},
    [QUANTITY_FEW_MESSAGE_RATE] = {UNIT_MESSAGES_PER_S, "ten clients"},
    [QUANTITY_FEW_SERVER_MEMORY] = {UNIT_BYTES, "ten clients"},
    [QUANTITY_ONE_MESSAGE_RATE] = {UNIT_MESSAGES_PER_S, "one client"},
    [QUANTITY_CIPHER_BANDWIDTH] = {UNIT_BITS_PER_S, "AES-GCM"},
    [QUANTITY_GOAL_BANDWIDTH] = {UNIT_BITS_PER_S, "the goal"},
    [QUANTITY_SERVER_MEMORY] = {UNIT_BYTES, NULL},
    [QUANTITY_DELIVERED] = {UNIT_RATIO, NULL},
    [QUANTITY_FAIRNESS] = {UNIT_RATIO, NULL},
    [QUANTITY_FIXED_MEMORY] = {UNIT_BYTES, NULL},
    [QUANTITY_GROWN_MEMORY] = {UNIT_BYTES, NULL},
    [QUANTITY_EXPORT_SIZE] = {UNIT_BYTES, "its size"},
    [QUANTITY_LOCAL_MESSAGE_RATE] = {UNIT_MESSAGES_PER_S, "nbdkit, local"},
    [QUANTITY_TCP_MESSAGE_RATE] = {UNIT_MESSAGES_PER_S, "nbdkit, TCP"},
    [QUANTITY_MEDIAN_OFF] = {UNIT_NANOSECONDS, "off"},
    [QUANTITY_BANDWIDTH_OFF] = {UNIT_BITS_PER_S, "off"},
    [QUANTITY_MESSAGE_RATE_OFF] = {UNIT_MESSAGES_PER_S, "off"},
    [QUANTITY_CLIENT_CPU_OFF] = {UNIT_CORES, "off"},
    [QUANTITY_DAEMON_CPU_OFF] = {UNIT_CORES, "off"},
    [QUANTITY_MEAN_BANDWIDTH] = {UNIT_BITS_PER_S, "the mean"},
    [QUANTITY_TOTAL_BANDWIDTH] = {UNIT_BITS_PER_S, NULL},
    [QUANTITY_LINK_RATE] = {UNIT_BITS_PER_S, "the link"},
    [QUANTITY_HAND_OVER] = {UNIT_NANOSECONDS, NULL},
    [QUANTITY_DAEMON_CPU] = {UNIT_CORES, NULL},
    [QUANTITY_EPOCH_CPU] = {UNIT_CORES, NULL},
    [QUANTITY_DAEMON_MEMORY] = {UNIT_BYTES, NULL},
    [QUANTITY_DAEMON_SYSTEM_CALLS] = {UNIT_CALLS_PER_REQUEST, NULL},
};

int suite_select(const struct suite *suite, const char *names, struct suite_selection *selection,
                 struct reason *reason)
{
    selection->is_narrowed = true;
    for (const char *name = names;; name++) {
        size_t length = strcspn(name, ",");
        char pattern[100];
        bool matches = false;

        snprintf(pattern, sizeof(pattern), "%.*s", (int)length, name);
        for (size_t i = 0; i < suite->count; i++) {
            if (fnmatch(pattern, suite->cases[i].name, 0) == 0)
                matches = selection->has[i] = true;
        }
        if (!matches)
            return reason_set(reason, -EINVAL, "no case is named '%s'; --list shows the names",
                              pattern);
        name += length;
        if (!*name)
            return 0;
    }
}

static size_t count_rows(const struct bench_case *bench_case)
{
    size_t count = 0;

    while (count < CASE_MAX_ROWS && bench_case->rows[count].name)
        count++;
    return count;
}

static const char *name_baseline(const struct scenario *scenario, enum quantity baseline)
{
    if (baseline != QUANTITY_PEER_BANDWIDTH && baseline != QUANTITY_PEER_MESSAGE_RATE &&
        baseline != QUANTITY_PEER_MEDIAN)
        return quantities[baseline].as_baseline;
    return strcmp(scenario->peer.transports, UCX_LOOPBACK_TCP) == 0 ? "UCX, TCP"
                                                                    : "UCX, shared memory";
}

static void add_rows(struct report *report, const struct bench_case *bench_case)
{
    for (size_t i = 0; i < count_rows(bench_case); i++) {
        const struct row_spec *spec = &bench_case->rows[i];

        report_add_row(report, bench_case->name, spec->name,
                       &(struct report_row){
                           .baseline_name = name_baseline(&bench_case->scenario, spec->baseline),
                           .unit = quantities[spec->figure].unit,
                           .target = spec->target,
                       });
    }
}

/* Adds one sample to each of the case's rows, or marks them as failed. Returns 0 or -EINTR. */
static int run_case(const struct bench_case *bench_case, struct report_row *rows)
{
    struct results results;
    int error = scenario_run(&bench_case->scenario, &results);

    for (size_t i = 0; i < count_rows(bench_case); i++) {
        const struct row_spec *spec = &bench_case->rows[i];
        struct report_row *row = &rows[i];

        if (error) {
            row->has_failed = true;
            continue;
        }
        row->figure.values[row->figure.count++] = results.of[spec->figure];
        if (row->baseline_name)
            row->baseline.values[row->baseline.count++] = results.of[spec->baseline];
    }
    return error == -EINTR ? error : 0;
}

/* Each round runs every case once, so that one noisy moment affects only one sample of a case. */
static int run_rounds(const struct bench_case *const *cases, size_t count, unsigned repeats,
                      struct report *report)
{
    int error = 0;

    for (size_t round = 0; round < repeats; round++) {
        struct report_row *rows = report->rows;

        for (size_t i = 0; !error && i < count; rows += count_rows(cases[i++])) {
            log_line("[%zu/%zu] %s", round * count + i + 1, repeats * count, cases[i]->name);
            error = run_case(cases[i], rows);
        }
    }
    return error;
}

int suite_run(const struct suite *suite, const struct suite_selection *selection, unsigned repeats,
              struct report *report)
{
    const struct bench_case *cases[SUITE_MAX_CASES];
    size_t count = 0;

    for (size_t i = 0; i < suite->count; i++) {
        if (!selection_has(selection, i))
            continue;

        int error = scenario_require(&suite->cases[i].scenario);
        if (error)
            return error;
        add_rows(report, &suite->cases[i]);
        cases[count++] = &suite->cases[i];
    }
    if (report->is_out_of_memory)
        return 0;
    interrupt_catch();

    int error = run_rounds(cases, count, repeats, report);
    interrupt_release();
    report_add_fact(report, "device", TESTBED_DEVICE " (software)");
    if (suite->add_plots)
        suite->add_plots(report);
    plot_add_margins(report);
    return error;
}
