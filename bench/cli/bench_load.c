/* `fairverbs bench load` and `fairverbs bench qp-scale`, which are verbs programs themselves. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "abi/tenant_spec.h"
#include "bench/cli/commands.h"
#include "bench/cli/output.h"
#include "bench/suites/qp_scale.h"
#include "tools/common/private_daemon.h"
#include "tools/common/subcommand.h"

struct load_options {
    struct report_output output;
    struct load_run run;
    struct qp_scale_steps processes, qps;
    bool has_bound;
};

static struct load_run *run_of(void *options)
{
    return &((struct load_options *)options)->run;
}

#define X(member, ...)                                                              \
    static int set_##member(void *options, const char *text, struct reason *reason) \
    {                                                                               \
        return plan_set(&run_of(options)->plan, PLAN_##member, text, reason);       \
    }
PLAN_SETTINGS(X)
#undef X

static int set_mix(void *options, const char *text, struct reason *reason)
{
    return plan_set_mix(&run_of(options)->plan, text, reason);
}

OPTION_TEXT(set_device, struct load_options, run.site.device)
OPTION_TEXT(set_connect, struct load_options, run.server)
OPTION_TEXT(set_listen, struct load_options, run.listen)
OPTION_TEXT(set_monitor_key, struct load_options, run.monitor_key)
OPTION_FLAG(set_server, struct load_options, run.is_server)
OPTION_FLAG(set_controlled, struct load_options, run.is_controlled)

static int set_port(void *options, const char *text, struct reason *reason)
{
    return options_parse_count(text, 1, UINT16_MAX, &run_of(options)->port, reason);
}

static struct load_footprint *bound_of(void *options)
{
    ((struct load_options *)options)->has_bound = true;
    return &run_of(options)->bound;
}

static int set_max_processes(void *options, const char *text, struct reason *reason)
{
    return options_parse_count(text, 1, PLAN_MAX_PROCESSES, &bound_of(options)->processes, reason);
}

static int set_max_threads(void *options, const char *text, struct reason *reason)
{
    return options_parse_count(text, 1, PLAN_MAX_THREADS, &bound_of(options)->threads, reason);
}

static int set_max_memory(void *options, const char *text, struct reason *reason)
{
    if (units_parse_size(text, MIB, UINT64_MAX, &bound_of(options)->memory_bytes))
        return reason_set(reason, -EINVAL, "give a size such as 8G, of at least 1M");
    return 0;
}

static int set_ib_port(void *options, const char *text, struct reason *reason)
{
    uint64_t port = 0;
    int error = options_parse_count(text, 1, UINT8_MAX, &port, reason);

    run_of(options)->site.port = port;
    return error;
}

static int set_gid_index(void *options, const char *text, struct reason *reason)
{
    uint64_t index = 0;
    int error = options_parse_count(text, 0, UINT8_MAX, &index, reason);

    run_of(options)->site.gid_index = (int)index;
    return error;
}

static int parse_steps(const char *list, uint64_t highest, struct qp_scale_steps *steps,
                       struct reason *reason)
{
    for (steps->count = 0; list; steps->count++) {
        uint64_t last, *value = &steps->values[steps->count];

        if (steps->count == QP_SCALE_MAX_STEPS || units_parse_range(&list, highest, value, &last) ||
            *value != last || !last)
            return reason_set(reason, -EINVAL,
                              "give up to %d numbers from 1 to %lu, with commas between",
                              QP_SCALE_MAX_STEPS, highest);
    }
    return 0;
}

static int set_process_steps(void *options, const char *text, struct reason *reason)
{
    return parse_steps(text, PLAN_MAX_PROCESSES, &((struct load_options *)options)->processes,
                       reason);
}

static int set_qp_steps(void *options, const char *text, struct reason *reason)
{
    return parse_steps(text, PLAN_MAX_QPS, &((struct load_options *)options)->qps, reason);
}

// clang-format off
#define SITE_OPTIONS \
    {"server", NULL, "serve a client, which says what the load is", set_server}, \
    {"listen", "IP", "the server's address (default: all of this host's)", set_listen}, \
    {"max-processes", "N", "the most processes that a server lets a client ask for (default: 16)", set_max_processes}, \
    {"max-threads", "N", "the most threads, in all of those together (default: 64)", set_max_threads}, \
    {"max-memory", "SIZE", "the most memory, for regions and queues (default: 1G)", set_max_memory}, \
    {"p,port", "N", "the TCP port on which they meet (default: 18600)", set_port}, \
    {"d,device", "NAME", "the device, by name or by index (default: the first)", set_device}, \
    {"i,ib-port", "N", "its port (default: 1)", set_ib_port}, \
    {"x,gid-index", "N", "its GID (default: the RoCEv2 one that suits best)", set_gid_index}
#define PLAN_OPTION(member, option, form, argument, low, high, usual, help) \
    {option, argument, help, set_##member},

static const struct command_spec load_command = {
    .name = "fairverbs bench load",
    .summary = "Puts a load on any verbs device, and reports its rate, latency and CPU use. With\n"
               "neither --server nor --connect, both ends run here.",
    .example = "fairverbs bench load --request write:64K,send:16+4K --qps 8 --verify",
    .options = (const struct option_spec[]){
        {"connect", "HOST", "be the client of a server there", set_connect},
        SITE_OPTIONS,
        {"request", "OP:SIZE,...", "write, write-imm, send, send-imm, read, cas or faa (default: write:64K)", set_mix},
        PLAN_SETTINGS(PLAN_OPTION)
        {"controlled", NULL, "answer each line of input with the totals, and stop at its end", set_controlled},
        {"monitor-key", "KEY", "add the ethtool counters KEY_bytes and KEY_packets to those", set_monitor_key},
        OUTPUT_OPTIONS,
        {0},
    },
};

static const struct command_spec scale_command = {
    .name = "fairverbs bench qp-scale",
    .summary = "Measures the total bandwidth of 1 KiB SENDs as processes open more QPs. With\n"
               "neither --server nor --server_ip, both ends run here.",
    .example = "fairverbs bench qp-scale --n_core 2 --n_qp 4,2048",
    .options = (const struct option_spec[]){
        {"n_core", "N,...", "the numbers of processes (default: 2,16)", set_process_steps},
        {"n_qp", "N,...", "QPs in each (default: 4,32,128,256,512,1024,2048)", set_qp_steps},
        {"duration", "TIME", "how long each is measured (default: 1s)", set_duration_ns},
        {"server_ip", "HOST", "be the client of a server there", set_connect},
        SITE_OPTIONS,
        OUTPUT_OPTIONS,
        {0},
    },
};
// clang-format on

/* fv0 is visible only under `fairverbs run`, so a load that finds no device starts again there. */
static void enter_run_if_needed(const struct load_run *run, int argc, char **argv)
{
    private_daemon_want_device(run->site.device);
    if (!run->is_controlled && !adapter_exists(&run->site))
        subcommand_enter_run("bench", argc, argv);
}

static enum options_outcome prepare(const struct command_spec *command, int argc, char **argv,
                                    struct load_options *options)
{
    struct load_run *run = &options->run;
    struct reason reason;

    options->output.argv = argv;
    run->site = (struct adapter_spec){.port = 1, .gid_index = ANY_GID};
    run->port = LOAD_DEFAULT_PORT;
    run->bound = FOOTPRINT_DEFAULT_LIMIT;

    enum options_outcome outcome = options_parse(command, argc, argv, options, NULL);
    if (outcome != OPTIONS_PARSED)
        return outcome;

    int error =
        run->server && run->is_server
            ? reason_set(&reason, -EINVAL, "be the server or its client, and not both")
        : run->listen && !run->is_server
            ? reason_set(&reason, -EINVAL, "--listen is for a --server")
        : options->has_bound && !run->is_server
            ? reason_set(&reason, -EINVAL,
                         "--max-processes, --max-threads and --max-memory are for a --server")
        : run->plan.storm && (run->server || run->is_server)
            ? reason_set(&reason, -EINVAL, "a storm needs no server")
            : plan_finish(&(struct plan[]){run->plan}[0], &reason);
    if (error) {
        log_line("%s", reason.text);
        return OPTIONS_REFUSED;
    }
    enter_run_if_needed(run, argc, argv);
    return OPTIONS_PARSED;
}

int command_bench_load(int argc, char **argv)
{
    struct load_options options = {.run.plan = plan_default()};
    struct load_outcome measured;
    struct report report = {0};
    enum options_outcome outcome = prepare(&load_command, argc, argv, &options);

    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    plan_finish(&options.run.plan, &(struct reason){0});

    int error = load_run(&options.run, &measured);
    if (error || options.run.is_controlled)
        return error ? EXIT_FAILURE : EXIT_SUCCESS;
    load_report(&options.run, &measured, &report);
    return output_finish(0, &report, &options.output);
}

int command_bench_qp_scale(int argc, char **argv)
{
    struct load_options options = {.run.plan = plan_default(),
                                   .processes = {{2, 16}, 2},
                                   .qps = {{4, 32, 128, 256, 512, 1024, 2048}, 7}};
    struct load_outcome served;
    struct report report = {0};

    options.run.plan.duration_ns = SECOND;

    enum options_outcome outcome = prepare(&scale_command, argc, argv, &options);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (options.run.is_server)
        return load_run(&options.run, &served) ? EXIT_FAILURE : EXIT_SUCCESS;
    qp_scale_run(&options.run, &options.processes, &options.qps, &report);
    return output_finish(0, &report, &options.output);
}
