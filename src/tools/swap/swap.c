/* `fairverbs swap`, and its subcommands that act on a running export. */
#include <stdlib.h>
#include <unistd.h>

#include "tools/common/json_output.h"
#include "tools/common/subcommand.h"
#include "tools/swap/commands.h"
#include "tools/swap/tools.h"

#define HIGHEST_PRIORITY 32767

struct swap_options {
    const char *socket, *operand;
    struct attach_options attach;
    bool as_json, only_checks;
};

static int set_socket(void *target, const char *text, struct reason *reason)
{
    ((struct swap_options *)target)->socket = text;
    return *text && strlen(text) <= MAX_SOCKET_PATH
               ? 0
               : reason_set(reason, -EINVAL, "give a path of at most %zu bytes", MAX_SOCKET_PATH);
}

static int set_priority(void *target, const char *text, struct reason *reason)
{
    uint64_t priority = 0;
    int error = options_parse_count(text, 0, HIGHEST_PRIORITY, &priority, reason);

    ((struct swap_options *)target)->attach.priority = (int)priority;
    return error;
}

OPTION_TEXT(set_export, struct swap_options, attach.name)
OPTION_FLAG(set_overwrite, struct swap_options, attach.overwrites)
OPTION_FLAG(set_unless_attached, struct swap_options, attach.unless_attached)
OPTION_FLAG(set_json, struct swap_options, as_json)
OPTION_FLAG(set_check, struct swap_options, only_checks)

// clang-format off
#define SOCKET_OPTION {"socket", "PATH", "the export's (default: the only one that runs)", set_socket}
// clang-format on

/* Parses at most one operand, with options before or after it, and calls `run`. */
static int parse_and_run(const struct command_spec *command, int argc, char **argv,
                         int (*run)(const struct swap_options *options))
{
    struct swap_options options = {.attach.priority = -1};

    for (int first = argc;; argc -= first, argv += first) {
        enum options_outcome outcome = options_parse(command, argc, argv, &options, &first);

        if (outcome != OPTIONS_PARSED)
            return options_exit_status(outcome);
        if (first == argc)
            return run(&options) ? EXIT_FAILURE : EXIT_SUCCESS;
        if (options.operand) {
            log_line("unexpected '%s'; see '%s --help'", argv[first], command->name);
            return EXIT_USAGE;
        }
        options.operand = argv[first];
    }
}

/*
 * Sends the request to the export at `path`, or to the only running export if `path` is NULL.
 * Returns the export's status, or NULL after logging the error.
 */
static json_t *call_export(const char *path, struct control_request *request)
{
    json_t *all = path ? NULL : control_find_all(), *status = NULL;
    struct reason reason;

    if (path || json_array_size(all) == 1)
        status =
            control_send(path ? path : text_at(json_array_get(all, 0), "socket"), request, &reason);
    else
        reason_set(&reason, 0, "%s",
                   json_array_size(all) ? "several exports run; choose one with --socket"
                                        : "no export of yours runs; see 'fairverbs swap --help'");
    if (!status)
        log_line("%s", reason.text);
    json_decref(all);
    return status;
}

static int attach(const struct swap_options *options)
{
    json_t *status = call_export(options->socket, &(struct control_request){0});
    int error = status ? swap_attach(status, &options->attach) : -ENOENT;

    json_decref(status);
    return error;
}

static int detach(const struct swap_options *options)
{
    if (options->operand)
        return swap_detach_device(options->operand);

    json_t *status = call_export(options->socket, &(struct control_request){0});
    int error = status ? swap_detach(status, options->attach.name) : -ENOENT;

    json_decref(status);
    return error;
}

static void warn_if_core_is_missing(const struct control_request *request)
{
    for (size_t i = 0; request->has_tuning && i < SWAP_THREADS; i++) {
        if (request->tuning.cores[i] >= sysconf(_SC_NPROCESSORS_CONF)) {
            log_line("warning: this host lacks core %d; a thread with no core runs on any",
                     request->tuning.cores[i]);
            return;
        }
    }
}

static void warn_if_cores_are_unused(const struct control_request *request, json_t *status)
{
    static const uint8_t no_owners[SWAP_CORES];

    if (strcmp(text_at_or(status, "charge_by", ""), "cgroup") == 0 &&
        memcmp(request->app_table.owners, no_owners, SWAP_CORES) != 0)
        log_line("warning: this export charges the kernel's requests by cgroup, and not by core");
}

static int apply(const struct swap_options *options)
{
    struct control_request request = {0};
    int error = swap_read_files(options->operand ? options->operand : ".", &request);

    if (error || options->only_checks)
        return error;

    json_t *status = call_export(options->socket, &request);
    if (!status)
        return -ENOENT;
    warn_if_core_is_missing(&request);
    warn_if_cores_are_unused(&request, status);
    error = swap_print_status(status);
    json_decref(status);
    return error;
}

static int show_status(const struct swap_options *options)
{
    json_t *status = call_export(options->socket, &(struct control_request){0});

    if (!status)
        return -ENOENT;
    if (options->as_json)
        return json_output_print(status);

    int error = swap_print_status(status);
    json_decref(status);
    return error;
}

static const struct command_spec attach_command = {
    .name = "fairverbs swap attach",
    .summary = "For root: connects an export as an NBD device, makes it swap, and prints its name.",
    .example = "fairverbs swap attach --socket /run/swap.nbd --priority 10",
    .options =
        (const struct option_spec[]){
            SOCKET_OPTION,
            {"export", "NAME", "which export (default: the only one, or the shared one)",
             set_export},
            {"priority", "N", "among the kernel's swap devices (default: the lowest)",
             set_priority},
            {"overwrite", NULL, "do so even if the export holds data", set_overwrite},
            {"unless-attached", NULL, "succeed if the export is attached already",
             set_unless_attached},
            {0},
        },
};

static const struct command_spec detach_command = {
    .name = "fairverbs swap detach",
    .operands = "[DEVICE]",
    .summary = "For root: takes every page back, and only then disconnects the device. Name the\n"
               "device if its export has died and will not be resumed; its pages are then lost.",
    .example = "fairverbs swap detach --socket /run/swap.nbd",
    .options =
        (const struct option_spec[]){
            SOCKET_OPTION,
            {"export", "NAME", "only this export (default: all)", set_export},
            {0},
        },
};

static const struct command_spec apply_command = {
    .name = "fairverbs swap apply",
    .operands = "[FOLDER]",
    .summary = "Applies RemoteSwap's ProcConfig.txt and SchedulerConfig.txt to a running export.\n"
               "They are in the folder, or here. If either is bad, nothing changes.",
    .example = "fairverbs swap apply remoteswap/configure",
    .options =
        (const struct option_spec[]){
            SOCKET_OPTION,
            {"check", NULL, "only say if a file is bad", set_check},
            {0},
        },
};

static const struct command_spec status_command = {
    .name = "fairverbs swap status",
    .summary = "Shows an export's devices, servers, copies, scheduler and applications.",
    .example = "fairverbs swap status --json",
    .options =
        (const struct option_spec[]){SOCKET_OPTION, {"json", NULL, "print JSON", set_json}, {0}},
};

static int command_attach(int argc, char **argv)
{
    return parse_and_run(&attach_command, argc, argv, attach);
}

static int command_detach(int argc, char **argv)
{
    return parse_and_run(&detach_command, argc, argv, detach);
}

static int command_apply(int argc, char **argv)
{
    return parse_and_run(&apply_command, argc, argv, apply);
}

static int command_show(int argc, char **argv)
{
    return parse_and_run(&status_command, argc, argv, show_status);
}

static const struct subcommand actions[] = {
    {"serve", command_swap_serve},
    {"export", command_swap_export},
    {"attach", command_attach},
    {"detach", command_detach},
    {"apply", command_apply},
    {"status", command_show},
    {0},
};

static const struct command_spec swap_command = {
    .name = "fairverbs swap",
    .operands = "COMMAND [OPTION]...",
    .summary =
        "Other hosts' memory as swap. 'fairverbs swap COMMAND --help' describes a command.\n\n"
        "  serve   offer this host's memory\n"
        "  export  make other hosts' memory an NBD export here\n"
        "  attach  have the kernel swap to an export\n"
        "  detach  undo that\n"
        "  apply   set applications and the scheduler from RemoteSwap's files\n"
        "  status  show an export",
    .example = "fairverbs swap status",
    .options = (const struct option_spec[]){{0}},
};

int command_swap(int argc, char **argv)
{
    return subcommand_run(&swap_command, "command", actions, argc, argv);
}
