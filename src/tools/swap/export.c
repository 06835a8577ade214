/* `fairverbs swap export`: serves other hosts' memory as NBD exports. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/units.h"
#include "services/adapter/adapter.h"
#include "tools/common/subcommand.h"
#include "tools/swap/commands.h"
#include "tools/swap/tools.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define AUTOMATIC "auto:"
#define DEFAULT_MEGABYTES_PER_S 1000

struct export_options {
    struct export_settings settings;
    bool is_not_for_swap, is_always, starts_empty;
    const char *threshold, *secret_file;
};

static struct export_settings *settings_of(void *target)
{
    return target;
}

static int add_server(void *target, const char *text, struct reason *reason)
{
    struct export_settings *settings = target;
    struct address address;

    if (settings->server_count == MAX_SERVERS)
        return reason_set(reason, -EINVAL, "give at most %d", MAX_SERVERS);
    if (address_parse(text, &address, reason))
        return -EINVAL;
    if (!address.has_host || !address.ip.ipv4.sin_port)
        return reason_set(reason, -EINVAL, "give both a host and a port");
    for (uint32_t i = 0; i < settings->server_count; i++) {
        if (memcmp(&settings->servers[i].address.ip.ipv6, &address.ip.ipv6,
                   sizeof(address.ip.ipv6)) == 0)
            return reason_set(reason, -EINVAL, "name each server once");
    }
    settings->servers[settings->server_count].address = address;
    snprintf(settings->servers[settings->server_count++].text, sizeof(settings->servers->text),
             "%s", text);
    return 0;
}

static int set_replicas(void *target, const char *text, struct reason *reason)
{
    uint64_t count = 0;
    int error = options_parse_count(text, 1, MAX_REPLICAS, &count, reason);

    settings_of(target)->replicas = count;
    return error;
}

static int add_partition(struct export_settings *settings, const struct app_config *config,
                         const char *size, struct reason *reason)
{
    uint64_t size_bytes, room = MAX_EXPORT_BYTES;

    for (uint32_t i = 0; i < settings->partition_count; i++) {
        room -= settings->partitions[i].size_bytes;
        if (strcmp(settings->partitions[i].config.name, config->name) == 0)
            return reason_set(reason, -EINVAL, "give each export once");
    }
    if (settings->partition_count == MAX_PARTITIONS)
        return reason_set(reason, -EINVAL, "give at most %d exports", MAX_PARTITIONS);
    if (units_parse_size(size, MIB, room, &size_bytes) || size_bytes % SWAP_PAGE_BYTES)
        return reason_set(reason, -EINVAL,
                          "give a size in whole pages, from 1M, and at most 2048G in all");
    settings->partitions[settings->partition_count++] =
        (struct partition_settings){*config, size_bytes};
    return 0;
}

static int set_size(void *target, const char *text, struct reason *reason)
{
    return add_partition(target, &(struct app_config){.weight = 1}, text, reason);
}

static int add_export(void *target, const char *text, struct reason *reason)
{
    struct app_config config = {.weight = 1};
    size_t length = strspn(text, NAME_LETTERS);
    char copy[100], *rest = copy;
    uint64_t weight;

    if (!length || length >= SWAP_NAME_SIZE || text[length] != '=' || *text == '-' ||
        snprintf(copy, sizeof(copy), "%s", text + length + 1) >= (int)sizeof(copy))
        return reason_set(reason, -EINVAL,
                          "give NAME=SIZE, with a name of letters, digits, dots and dashes");
    memcpy(config.name, text, length);

    const char *size = strsep(&rest, ",");
    for (const char *word; (word = strsep(&rest, ","));) {
        if (strcasecmp(word, "latency-critical") == 0)
            config.is_critical = true;
        else if (strncasecmp(word, "weight=", strlen("weight=")) != 0)
            return reason_set(reason, -EINVAL, "only ,weight=N and ,latency-critical may follow");
        else if (options_parse_count(word + strlen("weight="), 1, SWAP_MAX_WEIGHT, &weight, reason))
            return -EINVAL;
        else
            config.weight = weight;
    }
    return add_partition(target, &config, size, reason);
}

/* The path is made absolute, so that commands in other directories can find the socket. */
static int set_socket(void *target, const char *text, struct reason *reason)
{
    char folder[PATH_MAX] = "";

    if (!*text || (*text != '/' && !getcwd(folder, sizeof(folder))) ||
        snprintf(settings_of(target)->socket, SOCKET_PATH_SIZE, "%s%s%s", folder,
                 *folder ? "/" : "", text) > (int)MAX_SOCKET_PATH)
        return reason_set(reason, -EINVAL, "give a path of at most %zu bytes, counted from /",
                          MAX_SOCKET_PATH);
    return 0;
}

static int parse_choice(const char *text, const char *no, const char *yes, bool *choice,
                        struct reason *reason)
{
    *choice = strcasecmp(text, yes) == 0;
    return *choice || strcasecmp(text, no) == 0
               ? 0
               : reason_set(reason, -EINVAL, "give %s or %s", no, yes);
}

static int set_backend(void *target, const char *text, struct reason *reason)
{
    return parse_choice(text, "rdma", "dram", &settings_of(target)->is_dram, reason);
}

static int set_measure(void *target, const char *text, struct reason *reason)
{
    return parse_choice(text, "latency", "bandwidth",
                        &settings_of(target)->switches.measures_bandwidth, reason);
}

static int set_charge_by(void *target, const char *text, struct reason *reason)
{
    return parse_choice(text, "core", "cgroup", &settings_of(target)->charges_by_cgroup, reason);
}

static int set_ramp(void *target, const char *text, struct reason *reason)
{
    return parse_choice(text, "singly", "at-once", &settings_of(target)->switches.ramps_at_once,
                        reason);
}

static int set_scheduler(void *target, const char *text, struct reason *reason)
{
    struct export_options *options = target;

    options->is_always = strcasecmp(text, "always") == 0;
    if (parse_choice(text, "on-demand", "off", &options->settings.switches.is_off, reason) &&
        !options->is_always)
        return reason_set(reason, -EINVAL, "give on-demand, always or off");
    return 0;
}

static int set_patience(void *target, const char *text, struct reason *reason)
{
    return units_parse_time(text, 0, 3600 * SECOND, &settings_of(target)->patience_ns)
               ? reason_set(reason, -EINVAL, "give a time of up to 3600s")
               : 0;
}

OPTION_FLAG(set_not_for_swap, struct export_options, is_not_for_swap)
OPTION_FLAG(set_start_empty, struct export_options, starts_empty)
OPTION_TEXT(set_secret, struct export_options, secret_file)
OPTION_TEXT(set_threshold, struct export_options, threshold)

static const struct command_spec command = {
    .name = "fairverbs swap export",
    .summary = "Serves other hosts' memory as NBD exports, through nbdkit. It stays in the\n"
               "foreground, and will not end while the kernel swaps to it. If it is killed, the\n"
               "same command resumes it.",
    .example = "fairverbs swap export --server memory:9400 --size 48G --socket /run/swap.nbd",
    .options =
        (const struct option_spec[]){
            {"server", "IP:PORT", "a memory server; may be repeated", add_server},
            {"replicas", "N", "keep each page on so many of them (default: 1)", set_replicas},
            {"size", "SIZE", "the size of the shared export, which has no name", set_size},
            {"export", "NAME=SIZE",
             "one application's; may be repeated, and take ,weight=N and ,latency-critical",
             add_export},
            {"socket", "PATH", "where NBD clients connect", set_socket},
            {"backend", "KIND", "rdma, or dram for this host's own memory (default: rdma)",
             set_backend},
            {"secret-file", "FILE", "the secret that the servers have (default: the site secret)",
             set_secret},
            {"patience", "TIME", "how long a page waits for its server to return (default: 60s)",
             set_patience},
            {"not-for-swap", NULL, "do not lock memory or become an I/O flusher", set_not_for_swap},
            {"start-empty", NULL, "free the pages of an export that died at this socket",
             set_start_empty},
            {"charge-by", "WHAT",
             "what tells the kernel's applications apart: core or cgroup (default: core)",
             set_charge_by},
            {"scheduler", "WHEN", "on-demand, always or off (default: on-demand)", set_scheduler},
            {"measure", "LOAD", "what starts it: latency or bandwidth (default: latency)",
             set_measure},
            {"threshold", "LEVEL",
             "a time or a rate; after auto: a ceiling (default: 300us, 8Gbit)", set_threshold},
            {"ramp", "HOW", "add its threads singly or at-once (default: singly)", set_ramp},
            {0},
        },
};

/*
 * Converts --threshold to the scheduler's form: microseconds or MB/s, negated after "auto:".
 * Returns NULL, or what is wrong with the options.
 */
static const char *parse_threshold(struct export_options *options)
{
    struct export_settings *settings = &options->settings;
    const char *text = options->threshold;
    bool is_bandwidth = settings->switches.measures_bandwidth;
    bool is_automatic = text && strncasecmp(text, AUTOMATIC, strlen(AUTOMATIC)) == 0;
    uint64_t level;

    if (options->is_always || is_bandwidth)
        settings->tuning.threshold = options->is_always ? 0 : DEFAULT_MEGABYTES_PER_S;
    if (!text)
        return NULL;
    if (options->is_always || settings->switches.is_off)
        return "--threshold is for --scheduler on-demand";
    text += is_automatic ? strlen(AUTOMATIC) : 0;
    if (is_bandwidth && units_parse_rate(text, &level)) {
        static struct reason refusal;

        units_refuse_rate(text, "--threshold a rate such as 8Gbit", &refusal);
        return refusal.text;
    }
    if (!is_bandwidth && units_parse_time(text, MICROSECOND, 1000 * SECOND, &level))
        return "--threshold is a time such as 500us; or, with --measure bandwidth, a rate";
    level = max_u64(1, level / (is_bandwidth ? 8000000 : MICROSECOND));
    settings->tuning.threshold = (is_automatic ? -1 : 1) * (int32_t)level;
    return NULL;
}

/* Returns NULL, or what is wrong with the options. */
static const char *check_options(struct export_options *options)
{
    const struct export_settings *settings = &options->settings;

    if (!*settings->socket || !settings->partition_count)
        return "give --socket, and --size or --export";
    if (settings->is_dram && (settings->server_count || settings->replicas > 1))
        return "--backend dram takes neither --server nor --replicas";
    if (!settings->is_dram && settings->server_count < settings->replicas)
        return "give a --server for each replica";
    return parse_threshold(options);
}

int command_swap_export(int argc, char **argv)
{
    static struct export_options options = {
        .settings = {.replicas = 1, .patience_ns = 60 * SECOND, .tuning = DEFAULT_TUNING}};

    enum options_outcome outcome = options_parse(&command, argc, argv, &options, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    const char *problem = check_options(&options);
    if (problem) {
        log_line("%s; see 'fairverbs swap export --help'", problem);
        return EXIT_USAGE;
    }
    if (!options.settings.is_dram && !adapter_exists(&(struct adapter_spec){0}))
        subcommand_enter_run("swap", argc, argv);

    struct reason reason;
    if (!options.settings.is_dram &&
        swap_secret_load(&options.settings.secret, options.secret_file, &reason)) {
        log_line("%s", reason.text);
        return EXIT_FAILURE;
    }
    options.settings.is_for_swap = !options.is_not_for_swap;
    return swap_launch(&options.settings, options.starts_empty);
}
