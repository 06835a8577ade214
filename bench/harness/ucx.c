#include "bench/harness/ucx.h"

#include <errno.h>
#include <sched.h>

#include "base/log.h"
#include "bench/harness/pair.h"

#define PROGRAM "ucx_perftest"
#define HEADING "overall_mr"

/* The columns of ucx_perftest's CSV report. */
enum {
    COLUMN_MEDIAN_US = 1,
    COLUMN_MESSAGES_PER_S = 7,
    COLUMN_COUNT
};

static int pick_cores(int cores[PAIR_ENDS])
{
    cpu_set_t allowed;
    size_t count = 0;

    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
        for (int core = 0; core < CPU_SETSIZE && count < PAIR_ENDS; core++) {
            if (CPU_ISSET(core, &allowed))
                cores[count++] = core;
        }
    }
    if (count == PAIR_ENDS)
        return 0;
    log_line("a fair comparison with UCX needs two cores, since both of its ends spin");
    return -ENODEV;
}

int ucx_require(void)
{
    int cores[PAIR_ENDS];
    int error = command_require(PROGRAM, "ucx-utils");

    return error ? error : pick_cores(cores);
}

static int start(struct pair *pair, const struct ucx_test *test, const struct testbed *testbed)
{
    struct command_line commands[PAIR_ENDS] = {0};
    int cores[PAIR_ENDS];
    int error = pick_cores(cores);
    int port = error ? error : pair_pick_port();

    if (port < 0)
        return port;
    for (enum pair_end end = 0; end < PAIR_ENDS; end++) {
        command_set_variable(&commands[end], "UCX_TLS", test->transports);
        command_set_variable(&commands[end], "UCX_NET_DEVICES",
                             testbed ? TESTBED_DEVICE ":1" : "lo");
        if (testbed) {
            command_add_word(&commands[end], testbed->fairverbs);
            command_add(&commands[end], "run -- " PROGRAM " -p %d", port);
        } else {
            command_add(&commands[end], PROGRAM " -p %d -c %d", port, cores[end]);
        }
    }
    command_add(&commands[PAIR_CLIENT], "-t %s -s %u -n %u -w %u -f -v " PAIR_ADDRESS, test->name,
                test->size_bytes, test->iterations, test->iterations / 10);
    return pair_start(pair, PROGRAM, port, commands);
}

int ucx_run(const struct ucx_test *test, const struct testbed *testbed, struct ucx_figures *figures)
{
    struct pair pair = {0};
    double columns[COLUMN_COUNT] = {0};
    int error = start(&pair, test, testbed);

    if (!error)
        error = pair_finish(&pair);
    if (!error)
        error = pair_read_figures(&pair, HEADING, columns, COLUMN_COUNT);
    pair_stop(&pair);
    figures->median_ns = columns[COLUMN_MEDIAN_US] * MICROSECOND;
    figures->messages_per_s = columns[COLUMN_MESSAGES_PER_S];
    return error;
}
