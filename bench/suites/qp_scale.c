#include "bench/suites/qp_scale.h"

#include <inttypes.h>
#include <math.h>

#include "bench/report/plot.h"

#define LOAD_ARGUMENTS \
    "--request send:1K --depth 16 --post-list 4 --receive-depth 32 --rnr-timer 1 --pin"
#define WARM_UP_NS (300 * MILLISECOND)

/* Returns NaN if the load failed. */
static double measure_bps(struct load_run *run, struct report *report)
{
    struct load_outcome outcome;
    struct reason reason;

    if (plan_parse_arguments(&run->plan, LOAD_ARGUMENTS, &reason) ||
        plan_finish(&run->plan, &reason)) {
        log_line("%s", reason.text);
        return NAN;
    }
    if (load_run(run, &outcome))
        return NAN;
    report_add_fact(report, "device", snapshot_describe_device(&outcome.measured).text);
    return 8 * load_stats_per_s(&outcome.measured.stats, outcome.measured.stats.request_bytes);
}

void qp_scale_run(const struct load_run *base, const struct qp_scale_steps *processes,
                  const struct qp_scale_steps *qps, struct report *report)
{
    json_t *curves =
        plot_add_curves(report, "Total bandwidth of 1 KiB SENDs",
                        (struct axis){"QPs in each process", UNIT_COUNT, SCALE_OCTAVES},
                        (struct axis){"bandwidth", UNIT_BITS_PER_S, SCALE_LINEAR});
    json_t *curve = NULL, *points = json_array();
    size_t count = processes->count * qps->count;
    double first_bps = NAN;

    report->figures = json_pack("{s:o}", "points", points);
    for (size_t step = 0; step < count; step++) {
        struct load_run run = *base;
        char case_name[32], name[32];
        bool is_first = step % qps->count == 0;

        run.plan.processes = processes->values[step / qps->count];
        run.plan.qps = qps->values[step % qps->count];
        run.has_next_plan = step + 1 < count;
        run.warm_up_ns = WARM_UP_NS;
        snprintf(case_name, sizeof(case_name), "%" PRIu64 " process%s", run.plan.processes,
                 run.plan.processes > 1 ? "es" : "");
        snprintf(name, sizeof(name), "%" PRIu64 " QPs each", run.plan.qps);
        log_line("[%zu/%zu] %s, %s", step + 1, count, case_name, name);

        double rate_bps = measure_bps(&run, report);
        if (is_first) {
            curve = plot_add_curve(curves, case_name);
            first_bps = rate_bps;
        }
        plot_add_point(curve, (double)run.plan.qps, rate_bps);
        json_array_append_new(points, json_pack("{s:i, s:i, s:o}", "processes",
                                                (int)run.plan.processes, "qps", (int)run.plan.qps,
                                                "rate_bps", json_output_number(rate_bps)));
        report_add_row(report, case_name, name,
                       &(struct report_row){.unit = UNIT_BITS_PER_S,
                                            .figure = samples_of(rate_bps),
                                            .baseline_name = "the first",
                                            .baseline = samples_of(first_bps),
                                            .has_failed = isnan(rate_bps)});
    }
}
