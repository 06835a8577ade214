/*
 * `fairverbs run` becomes the command, with our two libraries in its environment. So signals, job
 * control and the exit status are the command's own. Only --require-traffic makes it stay.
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
#include "tools/cli/supervise.h"

/* As env(1) has them. */
enum {
    EXIT_OWN_FAILURE = 125,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
};

/* Clear of the descriptors that shell scripts redirect. */
#define LOWEST_INHERITED_FD 100

struct run {
    struct tenant_spec spec;
    bool requires_traffic;
};

static struct tenant_spec *spec_of(void *run)
{
    return &((struct run *)run)->spec;
}

static int set_tenant(void *run, const char *text, struct reason *reason)
{
    return tenant_spec_set_name(spec_of(run), text, reason);
}

static int set_account(void *run, const char *text, struct reason *reason)
{
    char name[LIMIT_NAME_SIZE];

    (void)run;
    if (account_name_parse(text, name, reason))
        return -EINVAL;
    return setenv(ACCOUNT_VARIABLE, name, 1) ? reason_set(reason, -EINVAL, "out of memory") : 0;
}

static int set_weight(void *run, const char *text, struct reason *reason)
{
    return tenant_spec_set_weight(spec_of(run), text, reason);
}

static int set_class(void *run, const char *text, struct reason *reason)
{
    return tenant_spec_set_class(spec_of(run), text, reason);
}

static int set_max_rate(void *run, const char *text, struct reason *reason)
{
    return limit_parse_rate(text, &spec_of(run)->limits.max_rate_bps, reason);
}

static int set_chunk_size(void *run, const char *text, struct reason *reason)
{
    return limit_parse_chunk_size(text, &spec_of(run)->limits.chunk_bytes, reason);
}

static int set_bytes_per_wait(void *run, const char *text, struct reason *reason)
{
    return limit_parse_bytes_per_wait(text, &spec_of(run)->limits.bytes_per_wait, reason);
}

OPTION_FLAG(require_traffic, struct run, requires_traffic)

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
            {"account", "NAME", "for an operator: run in this account (default: your own)",
             set_account},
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
            {"require-traffic", NULL, "fail if the command succeeds but moves no RDMA traffic",
             require_traffic},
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

/* Adds one of our libraries to LD_PRELOAD, and gives its path. */
static int preload(const char *relative, char library[PATH_MAX], struct reason *reason)
{
    int error = self_find(relative, library, reason);

    if (error)
        return error;
    if (strpbrk(library, ":;"))
        return reason_set(reason, -EINVAL,
                          "the loader cannot take the ':' or ';' in %.250s; move fairverbs",
                          library);
    /* A space would split LD_PRELOAD. The bare name is found on the search path. */
    if (set_list("LD_PRELOAD", getenv("LD_PRELOAD"),
                 strchr(library, ' ') ? strrchr(library, '/') + 1 : library))
        return reason_set(reason, -ENOMEM, "out of memory");
    return 0;
}

/* The search path catches programs that dlopen libibverbs, and the preload those with an RPATH. */
static int export_environment(const struct tenant_spec *spec, struct reason *reason)
{
    char library[PATH_MAX];
    int error = preload("../lib/fairverbs/libfairverbs-preload.so", library, reason);

    if (!error)
        error = preload("../lib/fairverbs/libibverbs.so.1", library, reason);
    if (error)
        return error;
    /* A sanitized program insists that nothing is loaded before it; we replace no malloc. */
    if (set_list("ASAN_OPTIONS", "verify_asan_link_order=0", getenv("ASAN_OPTIONS")) ||
        set_list("LD_LIBRARY_PATH", dirname(library), getenv("LD_LIBRARY_PATH")) ||
        tenant_spec_export(spec))
        return reason_set(reason, -ENOMEM, "out of memory");
    return 0;
}

/*
 * Returns the connection, or a negative errno. The command inherits it, which keeps tenant and
 * daemon alive until it is done.
 */
static int join(const struct tenant_spec *spec, struct reason *reason)
{
    int socket = private_daemon_connect(reason);

    if (socket < 0)
        return socket;
    if (fcntl(socket, F_DUPFD, LOWEST_INHERITED_FD) < 0)
        fcntl(socket, F_SETFD, 0);

    struct reply reply;
    int error = client_ask(socket, &(struct request){.type = REQUEST_START_RUN, .join = *spec},
                           &reply, reason);
    return error ? error : socket;
}

static int fail(const struct reason *reason)
{
    log_line("%s", reason->text);
    return EXIT_OWN_FAILURE;
}

static int execute(char **argv)
{
    execvp(argv[0], argv);
    log_line("cannot run '%s': %s", argv[0], strerror(errno));
    return errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

/* A number that grows whenever the connection's tenant makes a request, or is the target of one. */
static int measure_traffic(int socket, uint64_t *traffic, struct reason *reason)
{
    struct status status;
    int error = client_read_status(socket, &status, reason);

    if (error)
        return error;
    *traffic = 0;
    for (uint32_t i = 0; i < status.header.tenant_count; i++) {
        const struct tenant_status *row = &status.tenants[i];

        if ((uint32_t)row->id == status.own_tenant)
            *traffic += row->counters.requests + row->counters.target_bytes;
    }
    status_free(&status);
    return 0;
}

static int execute_requiring_traffic(char **argv, int socket)
{
    struct reason reason;
    uint64_t before, after;
    int exit_status;

    if (measure_traffic(socket, &before, &reason))
        return fail(&reason);

    int is_parent = supervise_fork(&exit_status, &reason);
    if (is_parent < 0)
        return fail(&reason);
    if (!is_parent)
        return execute(argv);
    if (exit_status)
        return exit_status;
    if (measure_traffic(socket, &after, &reason))
        return fail(&reason);
    if (after != before)
        return 0;
    log_line("'%s' succeeded but moved no RDMA traffic; see if it skipped its work, or chose "
             "another transport",
             argv[0]);
    return EXIT_OWN_FAILURE;
}

int command_run(int argc, char **argv)
{
    struct run run = {0};
    struct reason reason;
    int first;

    enum options_outcome outcome = options_parse(&command, argc, argv, &run, &first);
    if (outcome != OPTIONS_PARSED)
        return outcome == OPTIONS_HELPED ? 0 : EXIT_OWN_FAILURE;
    if (first == argc) {
        log_line("the command to run is missing; see 'fairverbs run --help'");
        return EXIT_OWN_FAILURE;
    }
    if (!*run.spec.name)
        tenant_spec_name_after(&run.spec, argv[first]);
    if (tenant_spec_add_perf_variables(&run.spec, &reason))
        return fail(&reason);

    int socket = join(&run.spec, &reason);
    if (socket < 0 || export_environment(&run.spec, &reason))
        return fail(&reason);
    return run.requires_traffic ? execute_requiring_traffic(&argv[first], socket)
                                : execute(&argv[first]);
}
