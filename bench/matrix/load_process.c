#include "bench/matrix/load_process.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/os/self.h"
#include "bench/load/footprint.h"

/* Some cases register gigabytes first. */
#define START_TIMEOUT_NS (300 * SECOND)

static const char *const side_names[SIDE_COUNT] = {"victim", "attacker"};

static void add_device(struct command_line *load, const struct side_config *config)
{
    if (*config->device)
        command_add(load, "--device %s", config->device);
    if (config->gid_index >= 0)
        command_add(load, "--gid-index %" PRId64, config->gid_index);
}

/*
 * On one host, a load with enough threads to occupy the other side's cores sleeps on events in
 * place of spinning. The load posts as much either way.
 */
static bool must_sleep(const struct deployment *deployment, const struct test_case *test_case)
{
    struct plan plan = test_case_plan(test_case);

    return !deployment->is_remote && !plan.storm &&
           2 * plan.processes * plan.threads >= self_count_cores();
}

static void add_workload(struct command_line *load, const struct deployment *deployment,
                         enum matrix_side side, const struct test_case *test_case)
{
    command_add(load, "%s --spare-core", test_case->arguments);
    if (side == SIDE_ATTACKER && must_sleep(deployment, test_case))
        command_add(load, "--events");
}

/*
 * Raises the server's limits to what the case needs, whatever the page size on the server's host.
 */
static void add_bound(struct command_line *load, struct plan plan)
{
    plan_finish(&plan, &(struct reason){0});

    struct load_footprint footprint = footprint_of(&plan, FOOTPRINT_LARGEST_PAGE_BYTES);
    command_add(load,
                "--max-processes %" PRIu64 " --max-threads %" PRIu64 " --max-memory %" PRIu64 "M",
                footprint.processes, footprint.threads, footprint.memory_bytes / MIB);
}

static void add_load(struct command_line *load, const struct deployment *deployment,
                     enum matrix_side side, const struct test_case *test_case, enum load_end end,
                     const char *ending)
{
    const struct side_config *config = &deployment->sides[side];
    const char *server = config->addresses[load_process_host(test_case, END_SERVER)];
    struct plan plan = test_case_plan(test_case);

    /*
     * A latency victim must not yield its core, or it would time the other processes and not the
     * device.
     */
    if (plan_is_latency(&plan))
        command_add(load, "env FAIRVERBS_WAIT=spin");
    if (!deployment->is_unisolated) {
        command_add_word(load, deployment->program);
        command_add(load, "run --tenant bench-%s", side_names[side]);
        if (deployment->has_accounts)
            command_add(load, "--account bench-%s", side_names[side]);
        command_add(load, "--");
    }
    command_add_word(load, deployment->program);
    command_add(load, "bench load %s", ending);
    if (test_case->place == PLACE_OTHER_DEVICE && deployment->has_own_daemon &&
        deployment->own_port.has_other_device && !deployment_uses_real_device(deployment))
        command_add(load, "--device " TESTBED_OTHER_DEVICE);
    else
        add_device(load, config);
    if (side == SIDE_VICTIM && *deployment->monitor_key)
        command_add(load, "--monitor-key %s", deployment->monitor_key);
    if (load_process_has_server(deployment, test_case))
        command_add(load, "%s %s --port %" PRId64,
                    end == END_SERVER ? "--server --listen" : "--connect", server, config->port);
    if (end == END_SERVER) {
        add_bound(load, plan);
        return;
    }
    if (config->tos >= 0)
        command_add(load, "--tos %" PRId64, config->tos);
    add_workload(load, deployment, side, test_case);
}

/* Splits the launcher into words, and replaces {user} and {host} in each. */
static void add_launcher(struct command_line *command, const char *launcher, const char *user,
                         const char *host)
{
    while (*(launcher += strspn(launcher, " "))) {
        char word[4 * DEPLOYMENT_TEXT_SIZE], *end = word;

        for (; *launcher && *launcher != ' ' && end < word + 3 * DEPLOYMENT_TEXT_SIZE; launcher++) {
            const char *value = strncmp(launcher, "{user}", 6) == 0   ? user
                                : strncmp(launcher, "{host}", 6) == 0 ? host
                                                                      : NULL;

            end = value ? stpcpy(end, value) : mempcpy(end, launcher, 1);
            launcher += value ? strlen("user}") : 0;
        }
        *end = '\0';
        command_add_word(command, word);
    }
}

int load_process_command(const struct deployment *deployment, enum matrix_side side,
                         const struct test_case *test_case, enum load_end end, const char *ending,
                         struct command_line *command)
{
    const struct side_config *config = &deployment->sides[side];
    struct command_line load = {0};

    add_load(deployment->is_remote ? &load : command, deployment, side, test_case, end, ending);
    if (!deployment->is_remote)
        return 0;

    char *line = command_quote(load.words);
    if (!line) {
        log_line("out of memory");
        return -ENOMEM;
    }
    add_launcher(command, deployment->launcher, config->user,
                 config->hosts[load_process_host(test_case, end)]);
    command_add_word(command, line);
    free(line);
    return 0;
}

/* Skips other lines, because a remote login may print some first. */
static int await_ready(struct child *child)
{
    char line[4096] = "";
    int error = 0;

    while (!error && strcmp(line, SNAPSHOT_READY) != 0)
        error = child_read_line(child, line, sizeof(line), START_TIMEOUT_NS, "get ready");
    return error;
}

static int start_child(struct child *child, const char *name, const struct command_line *command)
{
    int error = child_start_with_socket(child, name, command);

    return error ? error : await_ready(child);
}

int load_process_start_command(struct load_process *process, const char *name,
                               const struct command_line *command)
{
    return start_child(&process->ends[END_CLIENT], name, command);
}

static int start_end(struct load_process *process, const struct deployment *deployment,
                     enum matrix_side side, const struct test_case *test_case, enum load_end end)
{
    struct command_line command = {0};
    char name[sizeof(process->ends->name)];
    int error =
        load_process_command(deployment, side, test_case, end, LOAD_PROCESS_CONTROLLED, &command);

    if (error)
        return error;
    /* These options suit only the matrix, so the scripts that it writes do not have them. */
    if (side == SIDE_VICTIM && must_sleep(deployment, test_case))
        command_add(&command, "--events");
    /* On a slow port, many QPs that each signal rarely would complete nothing during a sample. */
    if (side == SIDE_VICTIM && deployment_is_slowed(deployment))
        command_add(&command, "--signal-bytes 4K");
    process->hosts[end] = deployment->is_remote ? load_process_host(test_case, end) : HOST_SENDER;
    snprintf(name, sizeof(name), "%s%s", end == END_SERVER ? "the server of " : "",
             test_case->name);
    if (deployment->is_verbose) {
        command_print_quoted(stderr, command.words);
        fputc('\n', stderr);
    }
    return start_child(&process->ends[end], name, &command);
}

/* A server prints "ready" twice: when it listens, and when its workers have connected. */
int load_process_start(struct load_process *process, const struct deployment *deployment,
                       enum matrix_side side, const struct test_case *test_case)
{
    bool has_server = load_process_has_server(deployment, test_case);
    int error = has_server ? start_end(process, deployment, side, test_case, END_SERVER) : 0;

    if (!error)
        error = start_end(process, deployment, side, test_case, END_CLIENT);
    return error || !has_server ? error : await_ready(&process->ends[END_SERVER]);
}

int load_process_read(struct load_process *process, struct snapshot snapshots[END_COUNT])
{
    char line[SNAPSHOT_MAX_LINE_BYTES];
    int error = 0;

    for (enum load_end end = 0; end < END_COUNT; end++) {
        snapshots[end] = (struct snapshot){0};
        if (process->ends[end].pid)
            send(process->ends[end].line, "\n", 1, MSG_NOSIGNAL);
    }
    for (enum load_end end = 0; !error && end < END_COUNT && process->ends[end].pid; end++) {
        error =
            child_read_line(&process->ends[end], line, sizeof(line), CHILD_TIMEOUT_NS, "answer");
        if (!error && !snapshot_parse(&snapshots[end], line))
            error = child_fail(&process->ends[end], "gave an answer that is not a load's");
    }
    return error;
}

int load_process_stop(struct load_process *process, int error)
{
    for (enum load_end end = 0; end < END_COUNT; end++) {
        child_close_input(&process->ends[end]);
        if (!error && process->ends[end].pid)
            error = child_finish(&process->ends[end]);
        child_stop(&process->ends[end]);
    }
    return error;
}
