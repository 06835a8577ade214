/* `fairverbs bench device`, `sharing`, `rpc`, `rma` and `swap`: suites of cases with targets. */
#include "bench/cli/commands.h"
#include "bench/cli/output.h"
#include "bench/services/suites.h"
#include "bench/sharing/cases.h"
#include "bench/suites/device.h"
#include "tools/common/columns.h"

#define DEFAULT_REPEATS 3

struct bench_options {
    struct report_output output;
    const struct suite *suite;
    struct suite_selection selection;
    uint64_t repeats;
    bool list;
};

static int set_only(void *target, const char *text, struct reason *reason)
{
    struct bench_options *options = target;

    return suite_select(options->suite, text, &options->selection, reason);
}

static int set_repeat(void *target, const char *text, struct reason *reason)
{
    return options_parse_count(text, 1, REPORT_MAX_REPEATS,
                               &((struct bench_options *)target)->repeats, reason);
}

OPTION_FLAG(set_list, struct bench_options, list)

static const struct option_spec option_specs[] = {
    {"only", "NAME[,NAME]", "run only these cases; a name may be a pattern, with * and ?",
     set_only},
    {"repeat", "N", "report the medians of N runs (default: 3)", set_repeat},
    {"list", NULL, "list the cases and run nothing", set_list},
    OUTPUT_OPTIONS,
    {0},
};

static const struct command_spec device_command = {
    .name = "fairverbs bench device",
    .summary = "Measures the software device with stock perftest, against UCX and against each\n"
               "tenant alone. It starts daemons of its own, and exits 1 if a target is missed.",
    .example = "fairverbs bench device --only write-bw,send-lat-bulk --repeat 5",
    .options = option_specs,
};

static const struct command_spec sharing_command = {
    .name = "fairverbs bench sharing",
    .summary =
        "Measures every pairing of bulk, message-rate and latency tenants on a slowed port:\n"
        "alone, unprotected, under a static cap, and gated. It starts daemons of its own,\n"
        "and exits 1 if a target is missed.",
    .example = "fairverbs bench sharing --only '*-latency1-bulk*' --html sharing.html",
    .options = option_specs,
};

static const struct command_spec rpc_command = {
    .name = "fairverbs bench rpc",
    .summary = "Measures libfairverbs-rpc on the software device, against raw datagrams, TCP and\n"
               "UCX. It starts daemons of its own, and exits 1 if a target is missed.",
    .example = "fairverbs bench rpc --only 'round-trip,loss-*'",
    .options = option_specs,
};

static const struct command_spec rma_command = {
    .name = "fairverbs bench rma",
    .summary = "Measures libfairverbs-rma on the software device, against raw datagrams and the\n"
               "cipher alone. It starts daemons of its own, and exits 1 if a target is missed.",
    .example = "fairverbs bench rma --only reads,writes",
    .options = option_specs,
};

static const struct command_spec swap_command = {
    .name = "fairverbs bench swap",
    .summary = "Measures remote swap's export with fio, against nbdkit's own plugins. It starts\n"
               "daemons of its own, swaps nothing, and exits 1 if a target is missed.",
    .example = "fairverbs bench swap --only 'depth-*'",
    .options = option_specs,
};

static int list_cases(const struct bench_options *options)
{
    struct columns columns = {.alignment = "ll"};
    json_t *cases = options->output.as_json ? json_array() : NULL;

    for (size_t i = 0; i < options->suite->count; i++) {
        const struct bench_case *bench_case = &options->suite->cases[i];

        if (!selection_has(&options->selection, i))
            continue;
        if (options->output.as_json)
            json_array_append_new(cases, json_pack("{s:s, s:s}", "name", bench_case->name,
                                                   "summary", bench_case->summary));
        else
            columns_add(&columns, "%s\t%s", bench_case->name, bench_case->summary);
    }
    return options->output.as_json ? json_output_print(json_pack("{s:o}", "cases", cases))
                                   : columns_print(&columns);
}

static int run(const struct command_spec *command, const struct suite *suite, int argc, char **argv)
{
    struct bench_options options = {
        .output.argv = argv, .suite = suite, .repeats = DEFAULT_REPEATS};
    struct report report = {0};

    enum options_outcome outcome = options_parse(command, argc, argv, &options, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (options.list)
        return list_cases(&options) ? 1 : 0;
    return output_finish(suite_run(options.suite, &options.selection, options.repeats, &report),
                         &report, &options.output);
}

int command_bench_device(int argc, char **argv)
{
    return run(&device_command, device_suite(), argc, argv);
}

int command_bench_sharing(int argc, char **argv)
{
    return run(&sharing_command, sharing_suite(), argc, argv);
}

int command_bench_rpc(int argc, char **argv)
{
    return run(&rpc_command, &rpc_suite, argc, argv);
}

int command_bench_rma(int argc, char **argv)
{
    return run(&rma_command, &rma_suite, argc, argv);
}

int command_bench_swap(int argc, char **argv)
{
    return run(&swap_command, &swap_suite, argc, argv);
}
