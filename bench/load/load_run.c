#include "bench/load/load_run.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "bench/load/oob.h"
#include "bench/report/plot.h"
#include "tools/common/interrupt.h"

#define TIMELINE_POINTS 50
#define SHORTEST_INTERVAL_NS (20 * MILLISECOND)
#define COUNTED_INTERVAL_NS (100 * MILLISECOND) /* With --count, whose duration is unknown. */

/*
 * Waits up to `timeout_ms`, and answers a line of input if the load is controlled. Returns false at
 * the end of the input.
 */
static bool handle_input(const struct load_run *run, const struct load *load, int timeout_ms)
{
    struct pollfd input = {.fd = run->is_controlled ? STDIN_FILENO : -1, .events = POLLIN};
    struct snapshot snapshot;
    char byte;

    if (poll(&input, 1, timeout_ms) <= 0)
        return true;
    if (read(STDIN_FILENO, &byte, 1) != 1)
        return false;
    if (byte == '\n') {
        snapshot_take(&snapshot, load, run->monitor_key);
        snapshot_print(&snapshot);
    }
    return true;
}

static void record_interval(const struct load *load, struct load_stats *previous, uint64_t start_ns,
                            struct load_outcome *outcome)
{
    struct load_stats now, span;

    load_read(load, &now);
    span = now;
    load_stats_subtract(&span, previous);
    samples_add(&outcome->times_ns, (double)(now.now_ns - start_ns));
    samples_add(&outcome->rates_bps, 8 * load_stats_per_s(&span, span.request_bytes));
    samples_add(&outcome->requests_per_s, load_stats_per_s(&span, span.requests));
    *previous = now;
}

/* How often to check whether the load is over. A long load is checked less often. */
static uint64_t check_interval_ns(const struct load_run *run, const struct plan *plan)
{
    if (plan->count)
        return MILLISECOND;
    return clamp_u64(run->is_controlled ? 0 : plan->duration_ns / 1000, SHORTEST_INTERVAL_NS,
                     SECOND / 2);
}

static void monitor_load(const struct load_run *run, struct load *load,
                         struct load_outcome *outcome)
{
    uint64_t duration_ns = load->plan.duration_ns, now_ns;
    uint64_t interval_ns = max_u64(duration_ns / TIMELINE_POINTS, SHORTEST_INTERVAL_NS);
    struct load_stats first, previous;

    interrupt_sleep(run->warm_up_ns);
    load_read(load, &first);
    /* With no warm-up, count from zero: a short --count may have completed already. */
    if (!run->warm_up_ns)
        first = (struct load_stats){.now_ns = load->start_ns, .cpu_ns = first.cpu_ns};
    previous = first;
    if (load->plan.count)
        interval_ns = min_u64(interval_ns, COUNTED_INTERVAL_NS);
    /* The client decides when the load ends. The server's own deadline is only a safeguard. */
    if (run->is_server)
        duration_ns += 60 * SECOND;
    while ((now_ns = clock_now_ns()) < first.now_ns + duration_ns && !load_is_over(load) &&
           !interrupt_sleep(0) &&
           handle_input(run, load,
                        (int)(min_u64(check_interval_ns(run, &load->plan),
                                      first.now_ns + duration_ns - now_ns) /
                              MILLISECOND))) {
        if (!run->is_controlled && clock_now_ns() >= previous.now_ns + interval_ns)
            record_interval(load, &previous, first.now_ns, outcome);
    }
    snapshot_take(&outcome->measured, load, NULL);
    load_stats_subtract(&outcome->measured.stats, &first);
}

static int run_once(const struct load_run *run, int listener, struct load_outcome *outcome,
                    bool *has_next_plan)
{
    struct reason reason;
    struct load load;
    int error = run->is_server
                    ? load_start_server(&load, listener, &run->site, &run->bound, &reason)
                : run->server ? load_start_client(&load, &run->plan, &run->site, run->server,
                                                  run->port, run->has_next_plan, &reason)
                              : load_start(&load, &run->plan, &run->site, &reason);

    *outcome = (struct load_outcome){0};
    if (!error && run->is_controlled) {
        puts(SNAPSHOT_READY);
        fflush(stdout);
    }
    if (!error) {
        interrupt_catch();
        monitor_load(run, &load, outcome);
    }
    *has_next_plan = load.has_next_plan;
    error = load_stop(&load, error, &outcome->last, &reason);
    if (!error && outcome->last.wrong_payloads)
        error = reason_set(&reason, -EILSEQ, "%" PRIu64 " of %" PRIu64 " payloads were wrong",
                           outcome->last.wrong_payloads, outcome->last.checked_payloads);
    if (error)
        log_line("%s", reason.text);
    interrupt_release();
    return error;
}

static bool await_client(const struct load_run *run, int listener)
{
    struct pollfd watched[] = {{.fd = listener, .events = POLLIN},
                               {.fd = run->is_controlled ? STDIN_FILENO : -1, .events = POLLIN}};

    return poll(watched, ARRAY_SIZE(watched), -1) > 0 && watched[0].revents;
}

int load_run(const struct load_run *run, struct load_outcome *outcome)
{
    struct reason reason;
    bool has_next_plan = true;
    int error = -EPIPE;

    if (!run->is_server)
        return run_once(run, -1, outcome, &has_next_plan);

    int listener = oob_listen(run->listen, run->port, &reason);
    if (listener < 0) {
        log_line("%s", reason.text);
        return listener;
    }
    if (run->is_controlled)
        puts(SNAPSHOT_READY);
    else
        log_line("listening on port %" PRIu64 "; ready", run->port);
    fflush(stdout);
    while (has_next_plan && await_client(run, listener))
        error = run_once(run, listener, outcome, &has_next_plan);
    close(listener);
    return error;
}

static void add_figure(struct report *report, const char *group, const char *name, const char *key,
                       enum unit unit, double value)
{
    report_add_row(report, group, name,
                   &(struct report_row){.unit = unit, .figure = samples_of(value)});
    json_object_set_new(report->figures, key,
                        unit == UNIT_COUNT ? json_integer((json_int_t)value)
                                           : json_output_number(value));
}

static void add_latencies(struct report *report, const struct histogram *latencies_ns)
{
    static const struct {
        const char *name, *key;
        double fraction;
    } percentiles[] = {{"median", "p50_ns", 0.5},       {"p90", "p90_ns", 0.9},
                       {"p99", "p99_ns", 0.99},         {"p99.9", "p99_9_ns", 0.999},
                       {"p99.99", "p99_99_ns", 0.9999}, {"longest", "max_ns", 1}};
    static const double fractions[] = PLOT_QUANTILES;
    json_t *curve =
        plot_add_curve(plot_add_distributions(report, "Latency"), "from post to completion");

    for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
        add_figure(report, "latency", percentiles[i].name, percentiles[i].key, UNIT_NANOSECONDS,
                   histogram_quantile(latencies_ns, percentiles[i].fraction));
    for (size_t i = 0; i < ARRAY_SIZE(fractions); i++)
        plot_add_point(curve, fractions[i], histogram_quantile(latencies_ns, fractions[i]));
}

static void add_timeline(struct report *report, const struct load_outcome *outcome)
{
    bool has_bytes = outcome->measured.stats.request_bytes;
    json_t *curves = plot_add_curves(
        report, "Rate over time", (struct axis){"time", UNIT_NANOSECONDS, SCALE_LINEAR},
        (struct axis){"rate", has_bytes ? UNIT_BITS_PER_S : UNIT_MESSAGES_PER_S, SCALE_LINEAR});
    json_t *curve = plot_add_curve(curves, "completed");

    for (size_t i = 0; i < outcome->times_ns.count; i++)
        plot_add_point(curve, outcome->times_ns.values[i],
                       (has_bytes ? &outcome->rates_bps : &outcome->requests_per_s)->values[i]);
}

void load_report(const struct load_run *run, const struct load_outcome *outcome,
                 struct report *report)
{
    const struct load_stats *span = &outcome->measured.stats, *last = &outcome->last;

    report->figures = json_object();
    report_add_fact(report, "device", snapshot_describe_device(&outcome->measured).text);
    add_figure(report, "run", "time", "duration_ns", UNIT_NANOSECONDS, (double)span->now_ns);
    add_figure(report, "run", run->server || run->is_server ? "CPU, this end" : "CPU", "cpu_cores",
               UNIT_CORES, load_stats_per_s(span, span->cpu_ns) / SECOND);
    if (!run->is_server) {
        add_figure(report, "requests", "bandwidth", "rate_bps", UNIT_BITS_PER_S,
                   8 * load_stats_per_s(span, span->request_bytes));
        add_figure(report, "requests", "rate", "messages_per_s", UNIT_MESSAGES_PER_S,
                   load_stats_per_s(span, span->requests));
        add_figure(report, "requests", "completed", "requests", UNIT_COUNT, (double)last->requests);
        add_figure(report, "requests", "failed on purpose", "failed_requests", UNIT_COUNT,
                   (double)last->failed_requests);
        add_latencies(report, &span->latencies_ns);
        add_timeline(report, outcome);
    }
    add_figure(report, "payloads", "received", "received_messages", UNIT_COUNT,
               (double)last->received_messages);
    add_figure(report, "payloads", "checked", "checked_payloads", UNIT_COUNT,
               (double)last->checked_payloads);
}
