/* `fairverbs swap serve`: runs the memory server, which offers this host's memory to exports. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "services/adapter/adapter.h"
#include "services/swap/server/server.h"
#include "tools/common/subcommand.h"
#include "tools/swap/commands.h"

/* Set by a server that executes itself again, to the descriptor of its chunks. */
#define HANDOVER_VARIABLE "FAIRVERBS_SWAP_HANDOVER"
#define MAX_WORDS 64

struct serve_options {
    struct server_settings settings;
    const char *secret_file;
};

static struct server_settings *settings_of(void *target)
{
    return target;
}

static int set_listen(void *target, const char *text, struct reason *reason)
{
    struct address *address = &settings_of(target)->listen;
    int error = address_parse(text, address, reason);

    return error || address->has_port ? error : reason_set(reason, -EINVAL, "give a port too");
}

static int parse_size(const char *text, uint64_t *size_bytes, struct reason *reason)
{
    return units_parse_size(text, MIN_CHUNK_BYTES, MIB * GIB, size_bytes)
               ? reason_set(reason, -EINVAL, "give a size of at least 1M, such as 48G")
               : 0;
}

static int set_size(void *target, const char *text, struct reason *reason)
{
    return parse_size(text, &settings_of(target)->size_bytes, reason);
}

static int set_quota(void *target, const char *text, struct reason *reason)
{
    return parse_size(text, &settings_of(target)->quota_bytes, reason);
}

static int set_grace(void *target, const char *text, struct reason *reason)
{
    return units_parse_time(text, 2 * SECOND, 1000000 * SECOND, &settings_of(target)->grace_ns)
               ? reason_set(reason, -EINVAL, "give a time from 2s to 1000000s")
               : 0;
}

OPTION_TEXT(set_secret, struct serve_options, secret_file)

static const struct command_spec command = {
    .name = "fairverbs swap serve",
    .summary = "Offers this host's memory to others, in chunks, as they ask for it.",
    .example = "fairverbs swap serve --listen :9400 --size 48G --quota 16G",
    .options =
        (const struct option_spec[]){
            {"listen", "IP:PORT", "where rdma_cm finds it; with no IP, on every device",
             set_listen},
            {"size", "SIZE", "the most for all clients together", set_size},
            {"quota", "SIZE", "the most for each client (default: all)", set_quota},
            {"grace", "TIME", "how long a silent client keeps its pages (default: 600s)",
             set_grace},
            {"secret-file", "FILE", "the secret that clients must have (default: the site secret)",
             set_secret},
            {0},
        },
};

/*
 * /proc/self/exe is the same release, even if an upgrade has replaced the file. In the archive for
 * other distributions it is the dynamic loader, so the arguments must be the kernel's too.
 */
static void execute_again(int handover)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
    char *words[MAX_WORDS + 1] = {0}, number[16];

    for (size_t i = 0, size = 0; file && i < MAX_WORDS; i++, size = 0) {
        if (getdelim(&words[i], &size, '\0', file) < 0) {
            free(words[i]);
            words[i] = NULL;
            break;
        }
    }
    snprintf(number, sizeof(number), "%d", handover);
    if (file && setenv(HANDOVER_VARIABLE, number, true) == 0)
        execv("/proc/self/exe", words);
    log_line("cannot restart: %s", strerror(errno));
    exit(EXIT_FAILURE);
}

static int resume(const char *handover)
{
    struct reason reason = {HANDOVER_VARIABLE " is for the server's own use; unset it"};
    uint64_t fd;

    prctl(PR_SET_NAME, program_invocation_short_name);
    if (units_parse_count(handover, 0, INT32_MAX, &fd) == 0 &&
        swap_resume((int)fd, execute_again, &reason) == 0)
        return EXIT_SUCCESS;
    log_line("%s", reason.text);
    return EXIT_FAILURE;
}

int command_swap_serve(int argc, char **argv)
{
    const char *handover = getenv(HANDOVER_VARIABLE);
    struct serve_options options = {.settings.grace_ns = 600 * SECOND};
    struct server_settings *settings = &options.settings;
    struct reason reason;

    if (handover)
        return resume(handover);

    enum options_outcome outcome = options_parse(&command, argc, argv, &options, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (!settings->listen.has_port || !settings->size_bytes) {
        log_line("give both --listen and --size; see 'fairverbs swap serve --help'");
        return EXIT_USAGE;
    }
    if (!adapter_exists(&(struct adapter_spec){0}))
        subcommand_enter_run("swap", argc, argv);
    settings->quota_bytes = stricter(settings->quota_bytes, settings->size_bytes);
    if (swap_secret_load(&settings->secret, options.secret_file, &reason) == 0 &&
        swap_serve(settings, execute_again, &reason) == 0)
        return EXIT_SUCCESS;
    log_line("%s", reason.text);
    return EXIT_FAILURE;
}
