/* `fairverbs bench isolation`: whether tenants of a device can hurt each other. */
#include <stdlib.h>
#include <strings.h>

#include "bench/cli/commands.h"
#include "bench/cli/output.h"
#include "bench/matrix/husky_file.h"
#include "bench/matrix/matrix.h"
#include "config/device_settings.h"
#include "sysfs/devices.h"
#include "tools/common/columns.h"
#include "tools/common/private_daemon.h"

#define DEFAULT_ALPHA 0.8
#define MAX_LAUNCHER_LENGTH 200
#define MAX_SEARCH_S 86400

struct isolation_options {
    struct report_output output;
    struct matrix matrix;
    struct test_case own_attacker;
    const char *config_path, *scripts_folder;
    uint64_t search_ns;
    bool lists, writes_scripts;
};

static struct matrix *matrix_of(void *options)
{
    return &((struct isolation_options *)options)->matrix;
}

OPTION_TEXT(set_config, struct isolation_options, config_path)
OPTION_TEXT(set_scripts_folder, struct isolation_options, scripts_folder)
OPTION_TEXT(set_resume, struct isolation_options, matrix.resume_path)
OPTION_FLAG(set_list, struct isolation_options, lists)
OPTION_FLAG(set_write_scripts, struct isolation_options, writes_scripts)
OPTION_FLAG(set_fresh, struct isolation_options, matrix.is_fresh)
OPTION_FLAG(set_verbose, struct isolation_options, matrix.deployment.is_verbose)

static int set_victim(void *options, const char *text, struct reason *reason)
{
    return catalogue_select(SIDE_VICTIM, text, &matrix_of(options)->chosen[SIDE_VICTIM], reason);
}

static int set_attacker(void *options, const char *text, struct reason *reason)
{
    return catalogue_select(SIDE_ATTACKER, text, &matrix_of(options)->chosen[SIDE_ATTACKER],
                            reason);
}

static int set_attacker_load(void *target, const char *text, struct reason *reason)
{
    struct isolation_options *options = target;
    struct case_list *attackers = &options->matrix.chosen[SIDE_ATTACKER];
    struct plan plan = plan_default();

    if (options->own_attacker.name)
        return reason_set(reason, -EINVAL, "give it once");
    if (plan_parse_arguments(&plan, text, reason))
        return -EINVAL;
    if (plan.count || plan.duration_ns)
        return reason_set(
            reason, -EINVAL,
            "an attacker runs for as long as its victims do; leave out --count and --duration");
    options->own_attacker =
        (struct test_case){"Own-load.sh", text, plan.storm ? PLACE_SENDER : PLACE_FORWARD};
    attackers->cases[attackers->count++] = &options->own_attacker;
    return plan_finish(&plan, reason);
}

static int parse_real(const char *text, double low, double high, double *value,
                      struct reason *reason)
{
    char *end;

    *value = strtod(text, &end);
    if (*end || !(*value >= low && *value <= high))
        return reason_set(reason, -EINVAL, "give a number from %g to %g", low, high);
    return 0;
}

static int set_alpha(void *options, const char *text, struct reason *reason)
{
    return parse_real(text, 0.001, 1, &matrix_of(options)->alpha, reason);
}

static int set_share(void *options, const char *text, struct reason *reason)
{
    return parse_real(text, 0.001, 1, &matrix_of(options)->share, reason);
}

static int set_latency_factor(void *options, const char *text, struct reason *reason)
{
    return parse_real(text, 1, 1e6, &matrix_of(options)->latency_factor, reason);
}

static int set_repeat(void *options, const char *text, struct reason *reason)
{
    return options_parse_count(text, 1, REPORT_MAX_REPEATS, &matrix_of(options)->repeats, reason);
}

static int set_sample_time(void *options, const char *text, struct reason *reason)
{
    if (units_parse_time(text, 10 * MILLISECOND, 10 * SECOND, &matrix_of(options)->sample_ns))
        return reason_set(reason, -EINVAL, "give a time from 10ms to 10s");
    return 0;
}

static int set_search(void *options, const char *text, struct reason *reason)
{
    return options_parse_seconds(text, MAX_SEARCH_S,
                                 &((struct isolation_options *)options)->search_ns, reason);
}

static int set_device(void *options, const char *text, struct reason *reason)
{
    struct side_config *sides = matrix_of(options)->deployment.sides;

    return device_name_parse(text, sides[SIDE_VICTIM].device, reason) ||
                   device_name_parse(text, sides[SIDE_ATTACKER].device, reason)
               ? -EINVAL
               : 0;
}

static int set_gid_index(void *options, const char *text, struct reason *reason)
{
    struct side_config *sides = matrix_of(options)->deployment.sides;
    uint64_t index = 0;
    int error = options_parse_count(text, 0, UINT8_MAX, &index, reason);

    sides[SIDE_VICTIM].gid_index = sides[SIDE_ATTACKER].gid_index = (int64_t)index;
    return error;
}

static int set_isolation(void *options, const char *text, struct reason *reason)
{
    struct deployment *deployment = &matrix_of(options)->deployment;

    deployment->is_unisolated = strcasecmp(text, "none") == 0;
    deployment->wants_own_daemon |= !deployment->is_unisolated;
    if (!deployment->is_unisolated &&
        device_parse_isolation(text, &deployment->own_port.isolation, reason))
        return reason_set(reason, -EINVAL, "give auto, engine, preempt, window, off or none");
    return 0;
}

static int set_link_rate(void *options, const char *text, struct reason *reason)
{
    struct deployment *deployment = &matrix_of(options)->deployment;
    struct port_timing_settings timing = {0};
    int error = port_timing_set(&timing, "link-rate", text, reason);

    deployment->wants_own_daemon = true;
    deployment->own_port.link_rate_bps = timing.keys.link_rate_bps;
    return error;
}

static int set_profile(void *options, const char *text, struct reason *reason)
{
    struct deployment *deployment = &matrix_of(options)->deployment;

    deployment->wants_own_daemon = true;
    deployment->wants_no_profile = strcasecmp(text, "none") == 0;
    deployment->own_port.profile = deployment->wants_no_profile ? NULL : text;
    return deployment->wants_no_profile
               ? 0
               : port_timing_set(&(struct port_timing_settings){0}, "profile", text, reason);
}

static int set_launcher(void *options, const char *text, struct reason *reason)
{
    matrix_of(options)->deployment.launcher = text;
    if (!text[strspn(text, " ")] || strlen(text) > MAX_LAUNCHER_LENGTH)
        return reason_set(
            reason, -EINVAL,
            "give a command of up to %d characters, such as 'ip netns exec {host} sh -c'",
            MAX_LAUNCHER_LENGTH);
    return 0;
}

static int set_program(void *options, const char *text, struct reason *reason)
{
    if (!*text || strlen(text) > PATH_MAX / 4)
        return reason_set(reason, -EINVAL, "give the path of fairverbs");
    stpcpy(matrix_of(options)->deployment.program, text);
    return 0;
}

static const struct command_spec command = {
    .name = "fairverbs bench isolation",
    .summary =
        "Runs victims beside attackers, and exits 1 if one is hurt. With no choice it runs a\n"
        "representative set. NAMES are scripts, patterns, families such as PU-all, husky or all.",
    .example = "fairverbs bench isolation --victim large_bw_ib_write_bw.sh --attacker Cache-all",
    .options =
        (const struct option_spec[]){
            {"list", NULL, "list the cases and run nothing", set_list},
            {"victim", "NAMES", "the victims (default with --attacker: all)", set_victim},
            {"attacker", "NAMES", "the attackers", set_attacker},
            {"attacker-load", "WORDS", "one more, as options of 'fairverbs bench load'",
             set_attacker_load},
            {"search", "TIME", "look for a worse attacker for so long", set_search},
            {"alpha", "FRACTION", "what a victim must keep of its due (default: 0.8)", set_alpha},
            {"share", "FRACTION", "the victim's weight over both weights (default: 0.5)",
             set_share},
            {"latency-factor", "N", "how many times alone a median may be (default: 3)",
             set_latency_factor},
            {"repeat", "N", "samples of each pair (default: 3)", set_repeat},
            {"sample-time", "TIME", "how long each is (default: 150ms)", set_sample_time},
            {"fresh", NULL, "do not resume an interrupted run", set_fresh},
            {"resume", "FILE", "resume from this journal, even of another release", set_resume},
            {"d,device", "NAME", "the device (default: the first)", set_device},
            {"x,gid-index", "N", "its GID (default: the RoCEv2 one that suits best)",
             set_gid_index},
            {"isolation", "MODE", "use a daemon of its own in this mode; or none, for no daemon",
             set_isolation},
            {"link-rate", "RATE", "the rate of that daemon's software link, in place of a profile",
             set_link_rate},
            {"profile", "NAME[/N]",
             "that daemon's modelled NIC, or none (default: " TESTBED_SLOW_PROFILE ")",
             set_profile},
            {"config", "FILE", "Husky's JSON file, which names two hosts", set_config},
            {"launcher", "COMMAND", "what runs a shell line on {host} as {user} (default: ssh)",
             set_launcher},
            {"program", "PATH", "fairverbs on those hosts (default: where it is here)",
             set_program},
            {"write-scripts", NULL, "write each case as a script, and run nothing",
             set_write_scripts},
            {"directory", "FOLDER", "where to (default: the file's Directory)", set_scripts_folder},
            {"verbose", NULL, "print each command that is started", set_verbose},
            OUTPUT_OPTIONS,
            {0},
        },
};

static int list_cases(const struct isolation_options *options)
{
    static const char *const roles[SIDE_COUNT] = {"victim", "attacker"}, *const keys[SIDE_COUNT] = {
                                                                             "victims",
                                                                             "attackers"};
    struct columns columns = {.alignment = "lll"};
    json_t *document = json_pack("{s:[], s:[]}", keys[0], keys[1]);

    for (enum matrix_side side = 0; side < SIDE_COUNT; side++) {
        for (size_t i = 0; i < options->matrix.chosen[side].count; i++) {
            const struct test_case *each = options->matrix.chosen[side].cases[i];

            json_array_append_new(
                json_object_get(document, keys[side]),
                json_pack("{s:s, s:s}", "name", each->name, "load", each->arguments));
            if (!options->output.as_json)
                columns_add(&columns, "%s\t%s\t%s", roles[side], each->name, each->arguments);
        }
    }
    if (options->output.as_json)
        return json_output_print(document);
    json_decref(document);
    return columns_print(&columns);
}

static void choose_default_cases(struct isolation_options *options)
{
    struct case_list *chosen = options->matrix.chosen;
    bool runs = !options->lists && !options->writes_scripts;
    struct reason ignored;

    if (!chosen[SIDE_VICTIM].count)
        catalogue_select(SIDE_VICTIM,
                         options->search_ns ? "large_bw_ib_write_bw,latency_write"
                         : runs && !chosen[SIDE_ATTACKER].count ? "representative"
                                                                : "all",
                         &chosen[SIDE_VICTIM], &ignored);
    if (!chosen[SIDE_ATTACKER].count)
        catalogue_select(SIDE_ATTACKER, runs ? "representative" : "all", &chosen[SIDE_ATTACKER],
                         &ignored);
}

/* Saves the options that the command for repeating a search's result needs. Each takes a value. */
static void save_common_arguments(struct matrix *matrix, char **argv)
{
    static const char *const kept[] = {
        "--alpha",     "--share",   "--latency-factor", "--repeat",   "--sample-time",
        "--device",    "-d",        "--gid-index",      "-x",         "--isolation",
        "--link-rate", "--profile", "--config",         "--launcher", "--program"};
    size_t count = 0;

    for (; *argv && count + 2 <= MATRIX_MAX_COMMON_ARGUMENTS; argv++) {
        for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
            if (strcspn(*argv, "=") != strlen(kept[i]) ||
                strncmp(*argv, kept[i], strlen(kept[i])) != 0)
                continue;
            matrix->common_arguments[count++] = *argv;
            if (!strchr(*argv, '=') && argv[1])
                matrix->common_arguments[count++] = *++argv;
            break;
        }
    }
}

static int read_config(struct isolation_options *options, struct husky_file *file,
                       struct reason *reason)
{
    struct matrix *matrix = &options->matrix;
    int error = options->config_path
                    ? husky_file_read(options->config_path, file, &matrix->deployment, reason)
                    : 0;

    if (!matrix->alpha)
        matrix->alpha = file->alpha ? file->alpha : DEFAULT_ALPHA;
    if (!options->scripts_folder)
        options->scripts_folder = file->directory;
    return error;
}

static const char *find_conflict(const struct isolation_options *options)
{
    const struct deployment *deployment = &options->matrix.deployment;

    if (deployment->wants_own_daemon && (deployment->is_remote || deployment->is_unisolated))
        return "a daemon of its own goes with neither --config nor --isolation none; start one on "
               "each host";
    if (deployment->launcher != deployment_default().launcher && !deployment->is_remote)
        return "--launcher needs --config, which names the hosts";
    if (options->matrix.resume_path && (options->matrix.is_fresh || options->search_ns))
        return "--resume goes with neither --fresh nor --search";
    if (options->writes_scripts &&
        (!*options->scripts_folder || strlen(options->scripts_folder) >= PATH_MAX / 2))
        return "say where the scripts go, with --directory";
    return NULL;
}

int command_bench_isolation(int argc, char **argv)
{
    struct isolation_options options = {
        .output.argv = argv,
        .matrix = {.deployment = deployment_default(),
                   .share = 0.5,
                   .latency_factor = 3,
                   .repeats = 3,
                   .sample_ns = 150 * MILLISECOND},
    };
    struct matrix *matrix = &options.matrix;
    struct husky_file file = {0};
    struct report report = {0};
    struct reason reason;
    enum options_outcome outcome = options_parse(&command, argc, argv, &options, NULL);

    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (read_config(&options, &file, &reason)) {
        log_line("%s", reason.text);
        return EXIT_FAILURE;
    }
    if (find_conflict(&options)) {
        log_line("%s", find_conflict(&options));
        return EXIT_USAGE;
    }
    private_daemon_want_device(matrix->deployment.sides[SIDE_VICTIM].device);
    choose_default_cases(&options);
    save_common_arguments(matrix, argv);
    if (options.lists || options.writes_scripts)
        return (options.lists ? list_cases(&options)
                              : matrix_write_scripts(matrix, options.scripts_folder))
                   ? EXIT_FAILURE
                   : EXIT_SUCCESS;
    return output_finish(options.search_ns ? matrix_search(matrix, options.search_ns, &report)
                                           : matrix_run(matrix, &report),
                         &report, &options.output);
}
