/*
 * Tests the shared library, as a server or as a client.
 *
 *   services-rpc-peer serve ADDRESS
 *   services-rpc-peer call ADDRESS SESSIONS CALLS LARGEST_BYTES
 *
 * The client checks every byte, and the server checks that no call runs twice. With no calls to
 * make, the client opens its sessions, prints "ready" and waits for a session to fail.
 */
#include <errno.h>
#include <fairverbs/rpc.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "services/pattern.h"
#include "services/require.h"
#include "unit/random.h"

#define MAX_CALLS 100000
#define IN_FLIGHT 12
#define PATIENCE_S 240

struct order {
    uint32_t number, response_size;
    pid_t client;
};

static struct fv_rpc *rpc;
static volatile sig_atomic_t is_stopped;

static void stop(int number)
{
    is_stopped = number;
}

static void handle(struct fv_rpc_request *request, const void *data, size_t size, void *context)
{
    static _Atomic pid_t last_client[MAX_CALLS];
    struct order order;

    (void)context;
    memcpy(&order, data, sizeof(order));
    REQUIRE(atomic_exchange(&last_client[order.number], order.client) != order.client);
    REQUIRE(pattern_holds((const char *)data + sizeof(order), size - sizeof(order), order.number));

    void *response = fv_rpc_alloc(rpc, order.response_size);
    pattern_fill(response, order.response_size, ~order.number);
    REQUIRE(!fv_rpc_respond_buffer(request, response, order.response_size));
    fv_rpc_free(rpc, response);
}

static void serve(void)
{
    REQUIRE(!fv_rpc_handle(rpc, 0, 0, handle, NULL));
    REQUIRE(!fv_rpc_handle(rpc, 1, FV_RPC_ON_WORKER, handle, NULL));
    signal(SIGTERM, stop);
    puts("ready");
    while (!is_stopped)
        REQUIRE(fv_rpc_run(rpc, SECOND / 10) != -EIO);
}

static uint32_t unfinished;

static void check(int status, const void *response, size_t size, void *request)
{
    const struct order *order = request;

    if (status)
        fprintf(stderr, "call %" PRIu32 ": %s\n", order->number, fv_rpc_strerror(status));
    REQUIRE(!status && size == order->response_size);
    REQUIRE(pattern_holds(response, size, ~order->number));
    memset(request, POISON, sizeof(*order));
    fv_rpc_free(rpc, request);
    unfinished--;
}

static void submit(struct fv_rpc_session *session, uint32_t number, size_t largest)
{
    struct random random = {number};
    size_t limit = number % 16 ? 10000 : largest;
    size_t size = number ? random_below(&random, limit) : largest - sizeof(struct order);
    struct order *order = fv_rpc_alloc(rpc, sizeof(*order) + size);

    *order = (struct order){number, number ? random_below(&random, limit) : largest, getpid()};
    pattern_fill(order + 1, size, number);
    REQUIRE(!fv_rpc_submit(
        session,
        &(struct fv_rpc_submission){sizeof(struct fv_rpc_submission), number % 3 == 0, order,
                                    sizeof(*order) + size, .done = check, .context = order},
        NULL));
    unfinished++;
}

static void call(const char *address, uint32_t count, uint32_t calls, size_t largest)
{
    static struct fv_rpc_session *sessions[20000];
    struct fv_rpc_stats stats = {.struct_size = sizeof(stats)};
    int status = 0;

    for (uint32_t i = 0; i < count; i++)
        REQUIRE(!fv_rpc_connect(rpc, address, &sessions[i]));
    for (uint32_t i = 0; i < count && !status; i++) {
        while ((status = fv_rpc_session_status(sessions[i])) == -EINPROGRESS)
            fv_rpc_run(rpc, FV_RPC_FOREVER);
    }
    puts(status ? fv_rpc_strerror(status) : "ready");
    for (uint32_t number = 0; count && (number < calls || unfinished);) {
        if (number < calls && unfinished < IN_FLIGHT)
            submit(sessions[number % count], number, largest), number++;
        else
            REQUIRE(!fv_rpc_run(rpc, FV_RPC_FOREVER));
    }
    while (!calls && !(status = fv_rpc_session_status(sessions[0])))
        fv_rpc_run(rpc, FV_RPC_FOREVER);
    fv_rpc_get_stats(rpc, &stats);
    printf("%s, having gone back %" PRIu64 " times\n", fv_rpc_strerror(status),
           stats.timeouts + stats.gaps);
}

int main(int argc, char **argv)
{
    struct fv_rpc_options options = {sizeof(options), argc == 3 ? argv[2] : NULL,
                                     getenv("SERVICE_DEVICE"), .peer_timeout_ns = 30 * SECOND};

    setlinebuf(stdout);
    alarm(PATIENCE_S);
    if (fv_rpc_open(&options, &rpc)) {
        fprintf(stderr, "%s\n", fv_rpc_last_error());
        return 1;
    }
    if (argc == 3)
        serve();
    else
        call(argv[2], strtoul(argv[3], NULL, 10), strtoul(argv[4], NULL, 10),
             strtoul(argv[5], NULL, 10));
    fv_rpc_close(rpc);
    return 0;
}
