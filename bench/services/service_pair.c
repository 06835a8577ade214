#include "bench/services/service_pair.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bench/harness/process_usage.h"
#include "services/datagram/packet_io.h"

#define WARM_UP_NS (300 * MILLISECOND)
#define MEASURED_NS SECOND
/* A comparison divides each test's measured time into this many runs. */
#define SLICES 4
#define SLICE_WARM_UP_NS (100 * MILLISECOND)
#define CLIENT "client"

static const struct service_ops *const ops[SERVICE_COUNT] = {
    [SERVICE_RAW_ECHO] = &raw_echo_ops,
    [SERVICE_TCP_ECHO] = &tcp_echo_ops,
    [SERVICE_RPC] = &rpc_ops,
    [SERVICE_RMA] = &rma_ops,
};

bool client_run_continues(struct client_run *run)
{
    uint64_t now_ns = clock_now_ns();

    if (!run->start_ns)
        run->start_ns = now_ns;
    if (!run->is_warm && now_ns - run->start_ns >= (run->is_slice ? SLICE_WARM_UP_NS : WARM_UP_NS))
        *run = (struct client_run){.start_ns = now_ns, .is_warm = true, .is_slice = run->is_slice};
    run->now_ns = now_ns;
    return now_ns - run->start_ns < (run->is_slice ? MEASURED_NS / SLICES : MEASURED_NS);
}

bool client_run_record_response(struct client_run *run)
{
    uint64_t sent_ns = run->now_ns;
    bool continues = client_run_continues(run);

    run->done++;
    histogram_record(&run->times, run->now_ns - sent_ns);
    return continues;
}

void service_pair_announce(uint64_t server_port)
{
    dprintf(STDOUT_FILENO, "%" PRIu64 "\n", server_port);
}

static void *exit_at_end_of_input(void *unused)
{
    (void)unused;
    _exit(read(STDIN_FILENO, &(char){0}, 1) ? EXIT_FAILURE : EXIT_SUCCESS);
}

int service_pair_main(void)
{
    static struct client_run run;
    struct service_test test;
    struct reason reason;
    pthread_t watcher;

    service_pair_announce(0);
    if (recv(STDIN_FILENO, &test, sizeof(test), MSG_WAITALL) != sizeof(test) ||
        test.kind >= SERVICE_COUNT || pthread_create(&watcher, NULL, exit_at_end_of_input, NULL)) {
        log_line("this is one end of a benchmark, which starts it");
        return EXIT_FAILURE;
    }
    run.is_slice = test.is_slice;
    if (test.is_server ? ops[test.kind]->run_server(&test, &reason)
                       : ops[test.kind]->run_client(&test, &run, &reason)) {
        log_line("%s", reason.text);
        _exit(EXIT_FAILURE);
    }
    dprintf(STDOUT_FILENO, "%f %f %f\n",
            (double)run.done * SECOND / (double)(run.now_ns - run.start_ns),
            histogram_quantile(&run.times, 0.5), histogram_quantile(&run.times, 0.99));
    return pthread_join(watcher, NULL);
}

static int inject_loss(const struct testbed *testbed, double loss)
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

/*
 * Starts one end, and sends it the test. `line` gets its answer: a server's port, or a client's
 * results. An end first prints a line to show that its tenant exists, which injecting loss needs.
 */
static int start_end(struct child *child, const struct testbed *testbed,
                     const struct service_test *test, char line[200])
{
    struct command_line command = {0};
    int error;

    command_add_word(&command, testbed->fairverbs);
    command_add(&command, "run --tenant %s --", test->is_server ? "server" : CLIENT);
    command_add_word(&command, testbed->fairverbs);
    command_add(&command, "bench end");
    if ((error = child_start_with_socket(child, test->is_server ? "the server" : "the client",
                                         &command)) ||
        (error = child_read_line(child, line, 200, CHILD_TIMEOUT_NS, "start")) ||
        (!test->is_server && test->loss > 0 && (error = inject_loss(testbed, test->loss))))
        return error;
    send(child->line, test, sizeof(*test), MSG_NOSIGNAL);
    return child_read_line(child, line, 200, CHILD_TIMEOUT_NS, "answer");
}

int service_pair_run(const struct testbed *testbed, struct service_test test,
                     struct service_result *result)
{
    struct child server = {0}, client = {0};
    struct process_usage usage = {0};
    char line[200] = "", *rest = line;

    test.is_server = true;

    int error = start_end(&server, testbed, &test, line);
    test.is_server = false;
    test.server_port = strtoull(line, NULL, 10);
    if (!error)
        error = start_end(&client, testbed, &test, line);
    result->per_s = strtod(rest, &rest);
    result->median_ns = strtod(rest, &rest);
    result->p99_ns = strtod(rest, &rest);
    if (error != -EINTR && server.pid && child_check_running(&server))
        error = -ECHILD;
    if (!error)
        error = process_usage_read(server.pid, &usage);
    result->server_bytes = (double)usage.resident_bytes;
    child_close_input(&client);
    child_close_input(&server);
    child_stop(&client);
    child_stop(&server);
    return error;
}

int service_pair_measure_rate(struct trial *trial, struct service_test test, enum quantity quantity)
{
    struct service_result result;
    int error = service_pair_run(&trial->testbed, test, &result);

    trial->results[quantity] = result.per_s;
    return error;
}

int service_pair_measure_bandwidth(struct trial *trial, struct service_test test,
                                   enum quantity quantity)
{
    int error = service_pair_measure_rate(trial, test, quantity);

    trial->results[quantity] *= 8.0 * (double)max_u64(test.request_bytes, test.response_bytes);
    return error;
}

int service_pair_compare(struct trial *trial, struct service_test test, enum quantity quantity,
                         struct service_test baseline, enum quantity baseline_quantity)
{
    bool is_large = max_u64(test.request_bytes, test.response_bytes) > MAX_MTU_BYTES;
    double sums[2] = {0};
    int error = 0;

    test.is_slice = baseline.is_slice = true;
    /* The order is ABBA, which also cancels a steady drift. */
    for (unsigned run = 0; !error && run < 2 * SLICES; run++) {
        bool is_baseline = (run + 1) / 2 % 2;

        error = (is_large ? service_pair_measure_bandwidth : service_pair_measure_rate)(
            trial, is_baseline ? baseline : test, quantity);
        sums[is_baseline] += trial->results[quantity];
    }
    trial->results[quantity] = sums[0] / SLICES;
    trial->results[baseline_quantity] = sums[1] / SLICES;
    return error;
}
