/* `fairverbs bench`: runs a suite of benchmarks and prints its report. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/units.h"
#include "config/options.h"
#include "tools/bench/columns.h"
#include "tools/bench/device.h"
#include "tools/cli/commands.h"

#define DEFAULT_REPEATS 3

struct bench_options {
    const struct suite *suite;
    struct selection selection;
    uint64_t repeats;
    bool as_json;
    bool list;
};

static int set_only(void *target, const char *text, struct reason *reason)
{
    struct bench_options *options = target;

    return suite_select(options->suite, text, &options->selection, reason);
}

static int set_repeat(void *target, const char *text, struct reason *reason)
{
    struct bench_options *options = target;

    if (units_parse_count(text, 1, REPORT_MAX_REPEATS, &options->repeats))
        return reason_set(reason, -EINVAL, "give a whole number from 1 to %d", REPORT_MAX_REPEATS);
    return 0;
}

OPTION_FLAG(set_list, struct bench_options, list)

OPTION_FLAG(set_json, struct bench_options, as_json)

static const struct command_spec bench_command = {
    .name = "fairverbs bench",
    .operands = "SUITE [OPTION]...",
    .summary = "Runs a suite of benchmarks. 'fairverbs bench SUITE --help' describes one.\n\n"
               "  device   the software device's speed, and each mode's isolation on it",
    .example = "fairverbs bench device",
    .options = (const struct option_spec[]){{0}},
};

static const struct command_spec device_command = {
    .name = "fairverbs bench device",
    .summary = "Measures the software device with stock perftest, against UCX and against each\n"
               "tenant alone. It starts daemons of its own, and exits 1 if a target is missed.",
    .example = "fairverbs bench device --only write-bw,send-lat-bulk --repeat 5",
    .options =
        (const struct option_spec[]){
            {"only", "NAME[,NAME]", "run only these cases; a name may be a pattern: 'window-*'",
             set_only},
            {"repeat", "N", "report the medians of N runs (default: 3)", set_repeat},
            {"list", NULL, "list the cases and run nothing", set_list},
            {"json", NULL, "print JSON, with every sample", set_json},
            {0},
        },
};

static int list_cases(const struct bench_options *options)
{
    struct columns columns = {.alignment = "ll"};
    json_t *cases = options->as_json ? json_array() : NULL;

    for (size_t i = 0; i < options->suite->count; i++) {
        const struct bench_case *bench_case = &options->suite->cases[i];

        if (!selection_has(&options->selection, i))
            continue;
        if (options->as_json)
            json_array_append_new(cases, json_pack("{s:s, s:s}", "name", bench_case->name,
                                                   "summary", bench_case->summary));
        else
            columns_add(&columns, "%s\t%s", bench_case->name, bench_case->summary);
    }
    return options->as_json ? report_print_document(json_pack("{s:o}", "cases", cases))
                            : columns_print(&columns);
}

static int run_suite(const struct command_spec *command, const struct suite *suite, int argc,
                     char **argv)
{
    struct bench_options options = {.suite = suite, .repeats = DEFAULT_REPEATS};
    struct report report;

    enum options_outcome outcome = options_parse(command, argc, argv, &options, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (options.list)
        return list_cases(&options) ? 1 : 0;

    int error = suite_run(suite, &options.selection, options.repeats, &report);
    if (!error)
        error = options.as_json ? report_print_json(&report) : report_print_table(&report);

    bool is_met = !error && report_is_met(&report);
    free(report.rows);
    return is_met ? 0 : 1;
}

int command_bench(int argc, char **argv)
{
    int first;

    enum options_outcome outcome = options_parse(&bench_command, argc, argv, NULL, &first);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (first == argc) {
        log_line("a suite is missing; see 'fairverbs bench --help'");
        return EXIT_USAGE;
    }
    if (strcmp(argv[first], "device") == 0)
        return run_suite(&device_command, device_suite(), argc - first, argv + first);
    log_line("unknown suite '%s'; see 'fairverbs bench --help'", argv[first]);
    return EXIT_USAGE;
}
