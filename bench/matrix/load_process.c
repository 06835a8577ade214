#include "bench/matrix/load_process.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/self.h"
#include "bench/load/footprint.h"

/* Some cases register gigabytes first. */
#define START_PATIENCE_NS (300 * SECOND)
/* Every load ends by itself, even if its line to us stays open. */
#define CONTROLLED "--controlled --duration 7200s"

static const char *const side_names[SIDE_COUNT] = {"victim", "attacker"};

static void add_site(struct command_line *load, const struct party *party)
{
    if (*party->device)
        command_add(load, "--device %s", party->device);
    if (party->gid_index >= 0)
        command_add(load, "--gid-index %" PRId64, party->gid_index);
}

/* An attacker whose threads would spin on the victim's core sleeps instead, and posts no less. */
static void add_work(struct command_line *load, const struct stage *stage, enum side side,
                     const struct test_case *test_case)
{
    struct plan plan = test_case_plan(test_case);

    command_add(load, "%s --spare-core", test_case->words);
    if (side == SIDE_ATTACKER && !stage->is_remote &&
        2 * plan.processes * plan.threads >= self_count_cores() && !plan.storm)
        command_add(load, "--events");
}

/* The server allows what its case needs, whatever the size of its host's pages. */
static void add_bound(struct command_line *load, struct plan plan)
{
    plan_finish(&plan, &(struct reason){0});

    struct demand demand = demand_of(&plan, DEMAND_LARGEST_PAGE_BYTES);
    command_add(load,
                "--max-processes %" PRIu64 " --max-threads %" PRIu64 " --max-memory %" PRIu64 "M",
                demand.processes, demand.threads, demand.memory_bytes / MIB);
}

static void add_load(struct command_line *load, const struct stage *stage, enum side side,
                     const struct test_case *test_case, enum end end, const char *ending)
{
    const struct party *party = &stage->parties[side];
    const char *server = party->addresses[actor_host(test_case, END_SERVER)];
    struct plan plan = test_case_plan(test_case);

    /* A latency victim that gave its core away would time the other processes, and not the device.
     */
    if (plan_is_latency(&plan))
        command_add(load, "env FAIRVERBS_WAIT=spin");
    if (!stage->is_bare) {
        command_add_word(load, stage->program);
        command_add(load, "run --tenant bench-%s", side_names[side]);
        if (stage->has_accounts)
            command_add(load, "--account bench-%s", side_names[side]);
        command_add(load, "--");
    }
    command_add_word(load, stage->program);
    command_add(load, "bench load %s", ending);
    add_site(load, party);
    if (side == SIDE_VICTIM && *stage->monitor_key)
        command_add(load, "--monitor-key %s", stage->monitor_key);
    if (actor_has_server(stage, test_case))
        command_add(load, "%s %s --port %" PRId64,
                    end == END_SERVER ? "--server --listen" : "--connect", server, party->port);
    if (end == END_SERVER) {
        add_bound(load, plan);
        return;
    }
    if (party->tos >= 0)
        command_add(load, "--tos %" PRId64, party->tos);
    add_work(load, stage, side, test_case);
}

static void add_launcher(struct command_line *command, const char *launcher, const char *user,
                         const char *host)
{
    while (*(launcher += strspn(launcher, " "))) {
        char word[4 * STAGE_TEXT_SIZE], *end = word;

        for (; *launcher && *launcher != ' ' && end < word + 3 * STAGE_TEXT_SIZE; launcher++) {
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

int actor_command(const struct stage *stage, enum side side, const struct test_case *test_case,
                  enum end end, const char *ending, struct command_line *command)
{
    const struct party *party = &stage->parties[side];
    struct command_line load = {0};

    add_load(stage->is_remote ? &load : command, stage, side, test_case, end, ending);
    if (!stage->is_remote)
        return 0;

    char *line = command_quote(load.words);
    if (!line) {
        log_line("out of memory");
        return -ENOMEM;
    }
    add_launcher(command, stage->launcher, party->user, party->hosts[actor_host(test_case, end)]);
    command_add_word(command, line);
    free(line);
    return 0;
}

/* A login may print lines of its own first. */
static int await_ready(struct child *child)
{
    char line[4096] = "";
    int error = 0;

    while (!error && strcmp(line, SNAPSHOT_READY) != 0)
        error = child_hear(child, line, sizeof(line), START_PATIENCE_NS, "get ready");
    return error;
}

static int start_end(struct actor *actor, const struct stage *stage, enum side side,
                     const struct test_case *test_case, enum end end)
{
    struct command_line command = {0};
    char name[sizeof(actor->ends->name)];
    int error = actor_command(stage, side, test_case, end, CONTROLLED, &command);

    if (error)
        return error;
    snprintf(name, sizeof(name), "%s%s", end == END_SERVER ? "the server of " : "",
             test_case->name);
    if (stage->is_verbose) {
        command_print_quoted(stderr, command.words);
        fputc('\n', stderr);
    }
    error = child_start_on_line(&actor->ends[end], name, &command);
    return error ? error : await_ready(&actor->ends[end]);
}

/* A server is ready twice: to be called, and then to serve. */
int actor_start(struct actor *actor, const struct stage *stage, enum side side,
                const struct test_case *test_case)
{
    bool has_server = actor_has_server(stage, test_case);
    int error = has_server ? start_end(actor, stage, side, test_case, END_SERVER) : 0;

    if (!error)
        error = start_end(actor, stage, side, test_case, END_CLIENT);
    return error || !has_server ? error : await_ready(&actor->ends[END_SERVER]);
}

int actor_read(struct actor *actor, struct snapshot snapshots[END_COUNT])
{
    char line[SNAPSHOT_LONGEST_LINE];
    int error = 0;

    for (enum end end = 0; end < END_COUNT; end++) {
        snapshots[end] = (struct snapshot){0};
        if (actor->ends[end].pid)
            send(actor->ends[end].line, "\n", 1, MSG_NOSIGNAL);
    }
    for (enum end end = 0; !error && end < END_COUNT && actor->ends[end].pid; end++) {
        error = child_hear(&actor->ends[end], line, sizeof(line), CHILD_PATIENCE_NS, "answer");
        if (!error && !snapshot_parse(&snapshots[end], line))
            error = child_fail(&actor->ends[end], "gave an answer that is not a load's");
    }
    return error;
}

int actor_stop(struct actor *actor, int error)
{
    for (enum end end = 0; end < END_COUNT; end++) {
        child_hang_up(&actor->ends[end]);
        if (!error && actor->ends[end].pid)
            error = child_finish(&actor->ends[end]);
        child_stop(&actor->ends[end]);
    }
    return error;
}
