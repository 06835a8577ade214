/*
 * `fairverbs run` joins a tenant, adds the preload and the drop-in to the environment, and executes
 * the command. Signals, job control and the exit status therefore need no forwarding. Only with
 * --require-traffic does it stay as the command's parent, to read the counters afterwards.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "config/options.h"
#include "ipc/client.h"
#include "params/tenant_spec.h"
#include "tools/common/private_daemon.h"
#include "tools/netns/with_ip.h"
#include "tools/run/commands.h"
#include "tools/run/enrolment.h"
#include "tools/run/supervise.h"

/* The exit statuses of env(1). */
enum {
    EXIT_OWN_FAILURE = 125,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
};

/* Above the descriptors that shell scripts redirect. */
#define LOWEST_INHERITED_FD 100

#define TRAFFIC_ADVICE "see if it skipped its work, or chose another transport"

struct run_command {
    struct tenant_spec spec;
    bool has_ip, requires_traffic;
    uint64_t least_traffic_bytes; /* With 0, any request is enough, even without payload. */
};

OPTION_FLAG(set_with_ip, struct run_command, has_ip)

static int require_traffic(void *target, const char *text, struct reason *reason)
{
    struct run_command *run = target;

    run->requires_traffic = true;
    run->least_traffic_bytes = 0;
    if (text && units_parse_size(text, 1, UINT64_MAX, &run->least_traffic_bytes))
        return reason_set(reason, -EINVAL,
                          "give a size of at least 1 byte, such as 4096, 64K or 1M");
    return 0;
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
             enrolment_set_tenant},
            ENROLMENT_OPTIONS,
            {"with-ip", NULL,
             "run in the endpoint's network namespace, with its address for IP too", set_with_ip},
            {"require-traffic", "[=SIZE]",
             "print the RDMA bytes moved; fail if none, or fewer than SIZE", require_traffic},
            {0},
        },
};

/*
 * Returns the connection, or a negative errno. The command inherits the connection, which keeps the
 * tenant and a private daemon alive until the command ends.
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

/* Reads the counters of the connection's tenant, summed over the ports. */
static int read_counters(int socket, struct tenant_counters *sum, struct reason *reason)
{
    struct status status;
    int error = client_read_status(socket, &status, reason);

    if (error)
        return error;
    *sum = (struct tenant_counters){0};
    for (uint32_t i = 0; i < status.header.tenant_count; i++) {
        const struct tenant_status *row = &status.tenants[i];

        if ((uint32_t)row->id == status.own_tenant)
            counters_add(sum, &row->counters);
    }
    status_free(&status);
    return 0;
}

/* Logs how much the command has transferred, and returns the exit status. */
static int check_traffic(const char *name, const struct tenant_counters *moved,
                         uint64_t least_bytes)
{
    /* Traffic between two QPs of one tenant is in both counters, so a sum would count it twice. */
    uint64_t bytes = max_u64(moved->request_bytes - min_u64(moved->request_bytes, moved->ip_bytes),
                             moved->target_bytes);

    if (!bytes && moved->requests <= moved->ip_packets) {
        log_line("'%s' succeeded but moved no RDMA traffic; " TRAFFIC_ADVICE, name);
        return EXIT_OWN_FAILURE;
    }
    if (bytes < least_bytes) {
        log_line("'%s' succeeded but moved only %" PRIu64 " of the required %" PRIu64
                 " bytes of RDMA traffic; " TRAFFIC_ADVICE,
                 name, bytes, least_bytes);
        return EXIT_OWN_FAILURE;
    }
    log_line("'%s' moved %" PRIu64 " bytes of RDMA traffic (%" PRIu64 " as requester, %" PRIu64
             " as responder)",
             name, bytes, moved->request_bytes, moved->target_bytes);
    return 0;
}

static int execute_requiring_traffic(char **argv, int socket, uint64_t least_bytes)
{
    struct reason reason;
    struct tenant_counters before, after;
    int exit_status;

    if (read_counters(socket, &before, &reason))
        return fail(&reason);

    int is_parent = supervise_fork(&exit_status, &reason);
    if (is_parent < 0)
        return fail(&reason);
    if (!is_parent)
        return execute(argv);
    if (exit_status)
        return exit_status;
    if (read_counters(socket, &after, &reason))
        return fail(&reason);
    counters_subtract(&after, &before);
    return check_traffic(argv[0], &after, least_bytes);
}

int command_run(int argc, char **argv)
{
    struct run_command run = {0};
    struct reason reason;
    int first;

    enum options_outcome outcome = options_parse(&command, argc, argv, &run, &first);
    if (outcome != OPTIONS_PARSED)
        return outcome == OPTIONS_HELP_SHOWN ? 0 : EXIT_OWN_FAILURE;
    if (first == argc) {
        log_line("the command to run is missing; see 'fairverbs run --help'");
        return EXIT_OWN_FAILURE;
    }
    if (run.has_ip && !client_endpoint()) {
        log_line("--with-ip needs --endpoint; 'fairverbs net show' lists the endpoints");
        return EXIT_OWN_FAILURE;
    }
    /* The programs of an endpoint share one interface, so by default they share a tenant too. */
    if (!*run.spec.name && run.has_ip &&
        tenant_spec_set_name(&run.spec, client_endpoint(), &reason))
        return fail(&reason);
    if (!*run.spec.name)
        tenant_spec_name_after(&run.spec, argv[first]);
    if (tenant_spec_add_perf_variables(&run.spec, &reason))
        return fail(&reason);

    struct terms account;
    int socket = join(&run.spec, &reason);
    if (socket < 0 || client_read_terms(socket, &account, &reason) ||
        enrolment_export(&run.spec, &account, &reason) ||
        (run.has_ip && with_ip_enter(socket, &run.spec, &reason)))
        return fail(&reason);
    return run.requires_traffic
               ? execute_requiring_traffic(&argv[first], socket, run.least_traffic_bytes)
               : execute(&argv[first]);
}
