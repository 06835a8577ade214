#include "bench/services/service_pair.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bench/harness/process_usage.h"

#define WARM_UP_NS (300 * MILLISECOND)
#define LAP_NS SECOND
#define CLIENT "client"

static const struct roles *const roles[PLAY_COUNT] = {
    [PLAY_RAW_ECHO] = &raw_echo_roles,
    [PLAY_TCP_ECHO] = &tcp_echo_roles,
    [PLAY_RPC] = &rpc_roles,
    [PLAY_RMA] = &rma_roles,
};

bool lap_goes_on(struct lap *lap)
{
    uint64_t now_ns = clock_now_ns();

    if (!lap->start_ns)
        lap->start_ns = now_ns;
    if (!lap->is_warm && now_ns - lap->start_ns >= WARM_UP_NS)
        *lap = (struct lap){.start_ns = now_ns, .is_warm = true};
    lap->now_ns = now_ns;
    return now_ns - lap->start_ns < LAP_NS;
}

bool lap_note_answer(struct lap *lap)
{
    uint64_t asked_ns = lap->now_ns;
    bool goes_on = lap_goes_on(lap);

    lap->done++;
    histogram_record(&lap->times, lap->now_ns - asked_ns);
    return goes_on;
}

void duet_announce(uint64_t door)
{
    dprintf(STDOUT_FILENO, "%" PRIu64 "\n", door);
}

static void *end_with_input(void *unused)
{
    (void)unused;
    _exit(read(STDIN_FILENO, &(char){0}, 1) ? EXIT_FAILURE : EXIT_SUCCESS);
}

int duet_play(void)
{
    static struct lap lap;
    struct script script;
    struct reason reason;
    pthread_t watcher;

    duet_announce(0);
    if (recv(STDIN_FILENO, &script, sizeof(script), MSG_WAITALL) != sizeof(script) ||
        script.play >= PLAY_COUNT || pthread_create(&watcher, NULL, end_with_input, NULL)) {
        log_line("this is one end of a benchmark, which starts it");
        return EXIT_FAILURE;
    }
    if (script.is_server ? roles[script.play]->serve(&script, &reason)
                         : roles[script.play]->ask(&script, &lap, &reason)) {
        log_line("%s", reason.text);
        _exit(EXIT_FAILURE);
    }
    dprintf(STDOUT_FILENO, "%f %f %f\n",
            (double)lap.done * SECOND / (double)(lap.now_ns - lap.start_ns),
            histogram_quantile(&lap.times, 0.5), histogram_quantile(&lap.times, 0.99));
    return pthread_join(watcher, NULL);
}

static int order_loss(const struct testbed *testbed, double loss)
{
    struct command_line command = {0};
    struct child child = {0};

    command_add_word(&command, testbed->fairverbs);
    command_add(&command, "fault loss --tenant " CLIENT " --seed 1 --probability %f", loss);

    int error = child_start(&child, "fairverbs fault", &command);
    if (!error)
        error = child_finish(&child);
    child_stop(&child);
    return error;
}

/* Leaves in `line` what it says to the script. */
static int cue(struct child *child, const struct testbed *testbed, const struct script *script,
               char line[200])
{
    struct command_line command = {0};
    int error;

    command_add_word(&command, testbed->fairverbs);
    command_add(&command, "run --tenant %s --", script->is_server ? "server" : CLIENT);
    command_add_word(&command, testbed->fairverbs);
    command_add(&command, "bench end");
    if ((error = child_start_on_line(child, script->is_server ? "the server" : "the client",
                                     &command)) ||
        (error = child_hear(child, line, 200, CHILD_PATIENCE_NS, "start")) ||
        (!script->is_server && script->loss > 0 && (error = order_loss(testbed, script->loss))))
        return error;
    send(child->line, script, sizeof(*script), MSG_NOSIGNAL);
    return child_hear(child, line, 200, CHILD_PATIENCE_NS, "answer");
}

int duet_run(const struct testbed *testbed, struct script script, struct score *score)
{
    struct child server = {0}, client = {0};
    struct process_usage usage = {0};
    char line[200] = "", *rest = line;

    script.is_server = true;

    int error = cue(&server, testbed, &script, line);
    script.is_server = false;
    script.door = strtoull(line, NULL, 10);
    if (!error)
        error = cue(&client, testbed, &script, line);
    score->per_s = strtod(rest, &rest);
    score->median_ns = strtod(rest, &rest);
    score->p99_ns = strtod(rest, &rest);
    if (error != -EINTR && server.pid && child_check_running(&server))
        error = -ECHILD;
    if (!error)
        error = process_read_usage(server.pid, &usage);
    score->server_bytes = (double)usage.resident_bytes;
    child_hang_up(&client);
    child_hang_up(&server);
    child_stop(&client);
    child_stop(&server);
    return error;
}

int duet_find_rate(struct trial *trial, struct script script, enum quantity quantity)
{
    struct score score;
    int error = duet_run(&trial->testbed, script, &score);

    trial->found[quantity] = score.per_s;
    return error;
}

int duet_find_bandwidth(struct trial *trial, struct script script, enum quantity quantity)
{
    int error = duet_find_rate(trial, script, quantity);

    trial->found[quantity] *= 8.0 * (double)max_u64(script.request_bytes, script.response_bytes);
    return error;
}
