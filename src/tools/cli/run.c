/*
 * `fairverbs run` becomes the command, with the drop-in library in its environment. So signals,
 * job control and the exit status are the command's own.
 */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "abi/client.h"
#include "base/self.h"
#include "config/options.h"
#include "tools/cli/commands.h"
#include "tools/cli/private_daemon.h"

/* As env(1) has them. */
enum {
    EXIT_OWN_FAILURE = 125,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
};

/* Clear of the descriptors that shell scripts redirect. */
#define LOWEST_INHERITED_FD 100

static int set_tenant(void *spec, const char *text, struct reason *reason)
{
    return tenant_spec_set_name(spec, text, reason);
}

static int set_weight(void *spec, const char *text, struct reason *reason)
{
    return tenant_spec_set_weight(spec, text, reason);
}

static int set_class(void *spec, const char *text, struct reason *reason)
{
    return tenant_spec_set_class(spec, text, reason);
}

static struct tenant_limits *limits_of(void *spec)
{
    return &((struct tenant_spec *)spec)->limits;
}

static int set_max_rate(void *spec, const char *text, struct reason *reason)
{
    return limit_parse_rate(text, &limits_of(spec)->max_rate_bps, reason);
}

static int set_chunk_size(void *spec, const char *text, struct reason *reason)
{
    return limit_parse_chunk_size(text, &limits_of(spec)->chunk_bytes, reason);
}

static int set_bytes_per_wait(void *spec, const char *text, struct reason *reason)
{
    return limit_parse_bytes_per_wait(text, &limits_of(spec)->bytes_per_wait, reason);
}

static const struct command_spec command = {
    .name = "fairverbs run",
    .operands = "[--] COMMAND...",
    .summary = "Runs an unmodified verbs program as a tenant. If no daemon runs, it starts a\n"
               "private one, which leaves when it is idle.",
    .example = "fairverbs run --tenant backup --weight 3 -- ib_write_bw localhost",
    .options =
        (const struct option_spec[]){
            {"tenant", "NAME", "join this tenant (default: a new one, named after the command)",
             set_tenant},
            {"weight", "N", "the tenant's weight among yours, from 1 to 1000 (default: 1)",
             set_weight},
            {"class", "CLASS", "pin the class: latency, rate or bulk (default: from behaviour)",
             set_class},
            {"max-rate", "RATE", "the most that the tenant may use of a port (default: no limit)",
             set_max_rate},
            {"chunk-size", "SIZE", "what its large messages are cut to (default: the daemon's)",
             set_chunk_size},
            {"bytes-per-wait", "SIZE",
             "preempt: payload for each WAIT, or none (default: the daemon's)", set_bytes_per_wait},
            {0},
        },
};

/* Puts `first` and `second`, either of which may be NULL, in a variable that is a list. */
static int set_list(const char *variable, const char *first, const char *second)
{
    bool both = first && *first && second && *second;
    char *list;

    if (asprintf(&list, "%s%s%s", first ? first : "", both ? ":" : "", second ? second : "") < 0)
        return -ENOMEM;

    int error = setenv(variable, list, 1) ? -ENOMEM : 0;
    free(list);
    return error;
}

/* The search path catches programs that dlopen libibverbs, and the preload those with an RPATH. */
static int export_environment(const struct tenant_spec *spec, struct reason *reason)
{
    char library[PATH_MAX];
    int error = self_find("../lib/fairverbs/libibverbs.so.1", library, reason);

    if (error)
        return error;
    if (strpbrk(library, ":;"))
        return reason_set(reason, -EINVAL,
                          "the loader cannot take the ':' or ';' in %.250s; move fairverbs",
                          library);

    /* A space would split LD_PRELOAD. The bare name is found on the search path. */
    const char *preload = strchr(library, ' ') ? "libibverbs.so.1" : library;
    /* A sanitized program insists that nothing is loaded before it; we replace no malloc. */
    if (set_list("LD_PRELOAD", getenv("LD_PRELOAD"), preload) ||
        set_list("ASAN_OPTIONS", "verify_asan_link_order=0", getenv("ASAN_OPTIONS")) ||
        set_list("LD_LIBRARY_PATH", dirname(library), getenv("LD_LIBRARY_PATH")) ||
        tenant_spec_export(spec))
        return reason_set(reason, -ENOMEM, "out of memory");
    return 0;
}

/* The command inherits the connection, which keeps tenant and daemon alive until it is done. */
static int join(const struct tenant_spec *spec, struct reason *reason)
{
    int socket = private_daemon_connect(reason);

    if (socket < 0)
        return socket;
    if (fcntl(socket, F_DUPFD, LOWEST_INHERITED_FD) < 0)
        fcntl(socket, F_SETFD, 0);
    return client_join(socket, spec, reason);
}

int command_run(int argc, char **argv)
{
    struct tenant_spec spec = {0};
    struct reason reason;
    int first;

    enum options_outcome outcome = options_parse(&command, argc, argv, &spec, &first);
    if (outcome != OPTIONS_PARSED)
        return outcome == OPTIONS_HELPED ? 0 : EXIT_OWN_FAILURE;
    if (first == argc) {
        log_line("the command to run is missing; see 'fairverbs run --help'");
        return EXIT_OWN_FAILURE;
    }
    if (!*spec.name)
        tenant_spec_name_after(&spec, argv[first]);
    if (tenant_spec_add_perf_variables(&spec, &reason) || join(&spec, &reason) ||
        export_environment(&spec, &reason)) {
        log_line("%s", reason.text);
        return EXIT_OWN_FAILURE;
    }

    execvp(argv[first], &argv[first]);
    log_line("cannot run '%s': %s", argv[first], strerror(errno));
    return errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}
