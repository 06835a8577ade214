/* `fairverbs demo`: shows the effect of isolation in two small tables. */
#include <math.h>
#include <stdio.h>

#include "base/units.h"
#include "bench/cli/commands.h"
#include "bench/report/report.h"
#include "bench/suites/demo.h"
#include "config/options.h"
#include "tools/common/columns.h"

static int set_json(void *as_json, const char *text, struct reason *reason)
{
    (void)text, (void)reason;
    *(bool *)as_json = true;
    return 0;
}

static const struct command_spec command = {
    .name = "fairverbs demo",
    .summary = "Measures stock perftest programs that share a software device, with isolation off\n"
               "and on. It needs no RDMA hardware, and starts a daemon of its own.",
    .example = "fairverbs demo",
    .options =
        (const struct option_spec[]){
            {"json", NULL, "print the figures as JSON", set_json},
            {0},
        },
};

/* One line of the first table. */
struct neighbours {
    double median_ns, p99_ns, bulk_rate_bps;
};

static struct neighbours alone(const struct results *results)
{
    return (struct neighbours){results->of[QUANTITY_MEDIAN_ALONE], results->of[QUANTITY_P99_ALONE],
                               results->of[QUANTITY_BANDWIDTH_ALONE]};
}

static struct neighbours together(const struct results *results)
{
    return (struct neighbours){results->of[QUANTITY_MEDIAN], results->of[QUANTITY_P99],
                               results->of[QUANTITY_BANDWIDTH]};
}

static void add_neighbours(struct columns *columns, const char *name, struct neighbours row,
                           struct neighbours baseline)
{
    columns_add(columns, "  %s\t%s\t(%.1fx)\t%s\t%s\t(%.0f%%)", name,
                units_format_time(row.median_ns).text, row.median_ns / baseline.median_ns,
                units_format_time(row.p99_ns).text, units_format_si(row.bulk_rate_bps, "b/s").text,
                100 * row.bulk_rate_bps / baseline.bulk_rate_bps);
}

static void add_split(struct columns *columns, const char *name, const struct results *results)
{
    double few = results->of[QUANTITY_BANDWIDTH], many = results->of[QUANTITY_RIVAL_BANDWIDTH];

    columns_add(columns, "  %s\t%s\t(%.0f%%)\t%s\t(%.0f%%)", name, units_format_si(few, "b/s").text,
                100 * few / (few + many), units_format_si(many, "b/s").text,
                100 * many / (few + many));
}

static int print_tables(const struct results *results)
{
    struct neighbours baseline = alone(&results[DEMO_LATENCY_ON]);
    struct columns latency = {.alignment = "lrlrrl"};
    struct columns split = {.alignment = "lrlrl"};

    printf("\nThe software device " TESTBED_DEVICE
           " models a NIC that is slowed to %s (" TESTBED_SLOW_PROFILE "),\n"
           "so that the port, and not this machine's CPU, is the bottleneck.\n",
           units_format_si(TESTBED_SLOW_RATE_BPS, "b/s").text);
    printf("\nA latency tenant (ib_send_lat, 16 B) and a bulk tenant (ib_write_bw, 1 MiB)\n"
           "share the port:\n\n");
    columns_add(&latency, "\tmedian latency\t\tp99 latency\tbulk bandwidth\t");
    add_neighbours(&latency, "each alone", baseline, baseline);
    add_neighbours(&latency, "together, isolation off", together(&results[DEMO_LATENCY_OFF]),
                   baseline);
    add_neighbours(&latency, "together, isolation on", together(&results[DEMO_LATENCY_ON]),
                   baseline);

    int error = columns_print(&latency);
    if (error)
        return error;

    printf("\nTwo bulk tenants share the port, and one opens more queue pairs (QPs):\n\n");
    columns_add(&split, "\twith 1 QP\t\twith %d QPs\t", DEMO_MANY_QPS);
    add_split(&split, "isolation off", &results[DEMO_QPS_OFF]);
    add_split(&split, "isolation on", &results[DEMO_QPS_ON]);
    return columns_print(&split);
}

static json_t *neighbours_to_json(struct neighbours row)
{
    return json_pack("{s:I, s:I, s:I}", "p50_ns", llround(row.median_ns), "p99_ns",
                     llround(row.p99_ns), "bulk_rate_bps", llround(row.bulk_rate_bps));
}

static json_t *split_to_json(const struct results *results)
{
    return json_pack("{s:I, s:I}", "one_qp_rate_bps", llround(results->of[QUANTITY_BANDWIDTH]),
                     "many_qps_rate_bps", llround(results->of[QUANTITY_RIVAL_BANDWIDTH]));
}

static int print_json(const struct results *results)
{
    json_t *latency =
        json_pack("{s:o, s:o, s:o}", "alone", neighbours_to_json(alone(&results[DEMO_LATENCY_ON])),
                  "isolation_off", neighbours_to_json(together(&results[DEMO_LATENCY_OFF])),
                  "isolation_on", neighbours_to_json(together(&results[DEMO_LATENCY_ON])));
    json_t *split =
        json_pack("{s:I, s:i, s:o, s:o}", "link_rate_bps", (json_int_t)TESTBED_SLOW_RATE_BPS,
                  "many_qps", DEMO_MANY_QPS, "isolation_off", split_to_json(&results[DEMO_QPS_OFF]),
                  "isolation_on", split_to_json(&results[DEMO_QPS_ON]));

    return json_output_print(
        json_pack("{s:o, s:o}", "latency_beside_bulk", latency, "one_qp_against_many", split));
}

int command_demo(int argc, char **argv)
{
    struct results results[DEMO_STEPS];
    bool as_json = false;

    enum options_outcome outcome = options_parse(&command, argc, argv, &as_json, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (demo_run(results))
        return 1;
    return (as_json ? print_json(results) : print_tables(results)) ? 1 : 0;
}
