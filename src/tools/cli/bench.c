/* `fairverbs bench`: finds the suite and hands over to it. */
#include "tools/cli/bench.h"

#include <errno.h>
#include <stdlib.h>

#include "tools/bench/page.h"
#include "tools/cli/commands.h"
#include "tools/services/duet.h"

/* Not for users: the libraries' suites start their servers and clients so. */
static int command_bench_end(int argc, char **argv)
{
    (void)argc, (void)argv;
    return duet_play();
}

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
} suites[] = {
    {"isolation", command_bench_isolation},
    {"load", command_bench_load},
    {"qp-scale", command_bench_qp_scale},
    {"device", command_bench_device},
    {"rpc", command_bench_rpc},
    {"rma", command_bench_rma},
    {"end", command_bench_end},
};

static const struct command_spec command = {
    .name = "fairverbs bench",
    .operands = "SUITE [OPTION]...",
    .summary = "Runs a suite of benchmarks. 'fairverbs bench SUITE --help' describes one.\n\n"
               "  isolation  whether tenants of a device can hurt each other\n"
               "  load       any load that you describe, on any device\n"
               "  qp-scale   bandwidth as the number of QPs grows\n"
               "  device     the software device's speed, and each mode's isolation on it\n"
               "  rpc        the RPC library's speed\n"
               "  rma        the speed of encrypted remote memory access",
    .example = "fairverbs bench isolation --html isolation.html",
    .options = (const struct option_spec[]){{0}},
};

int bench_set_json(void *output, const char *text, struct reason *reason)
{
    (void)text, (void)reason;
    ((struct report_output *)output)->as_json = true;
    return 0;
}

int bench_set_html(void *output, const char *text, struct reason *reason)
{
    ((struct report_output *)output)->html_path = text;
    return page_check_path(text, reason);
}

int bench_conclude(int error, struct report *report, const struct report_output *output)
{
    bool is_met = !error && report_deliver(report, output) == 0 && report_is_met(report);

    report_free(report);
    return is_met ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_bench(int argc, char **argv)
{
    int first;

    enum options_outcome outcome = options_parse(&command, argc, argv, NULL, &first);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (first == argc) {
        log_line("a suite is missing; see 'fairverbs bench --help'");
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < ARRAY_SIZE(suites); i++) {
        if (strcmp(argv[first], suites[i].name) == 0)
            return suites[i].run(argc - first, argv + first);
    }
    log_line("unknown suite '%s'; see 'fairverbs bench --help'", argv[first]);
    return EXIT_USAGE;
}
