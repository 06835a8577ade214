/* `fairverbs bench`: runs the suite that its first argument names. */
#include "bench/cli/commands.h"
#include "bench/services/service_pair.h"
#include "tools/common/subcommand.h"

/* An internal command: service_pair.c starts its servers and clients with it. */
static int command_bench_end(int argc, char **argv)
{
    (void)argc, (void)argv;
    return service_pair_main();
}

static const struct subcommand suites[] = {
    {"isolation", command_bench_isolation},
    {"sharing", command_bench_sharing},
    {"load", command_bench_load},
    {"qp-scale", command_bench_qp_scale},
    {"device", command_bench_device},
    {"rpc", command_bench_rpc},
    {"rma", command_bench_rma},
    {"swap", command_bench_swap},
    {"end", command_bench_end},
    {0},
};

static const struct command_spec command = {
    .name = "fairverbs bench",
    .operands = "SUITE [OPTION]...",
    .summary = "Runs a suite of benchmarks. 'fairverbs bench SUITE --help' describes one.\n\n"
               "  isolation  whether tenants of a device can hurt each other\n"
               "  sharing    how bulk, rate and latency tenants share a port under the gate\n"
               "  load       any load that you describe, on any device\n"
               "  qp-scale   bandwidth as the number of QPs grows\n"
               "  device     the software device's speed, and each mode's isolation on it\n"
               "  rpc        the RPC library's speed\n"
               "  rma        the speed of encrypted remote memory access\n"
               "  swap       remote swap's speed and fairness",
    .example = "fairverbs bench isolation --html isolation.html",
    .options = (const struct option_spec[]){{0}},
};

int command_bench(int argc, char **argv)
{
    return subcommand_run(&command, "suite", suites, argc, argv);
}
