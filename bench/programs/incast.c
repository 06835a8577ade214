/*
 * bench-incast: the ends of bench/scripts/incast. It uses only the libraries' public APIs.
 *
 *     bench-incast rma-target|rpc-server ADDRESS
 *     bench-incast rma-read|rma-write|rpc-call on|off START_S END_S ADDRESS...
 *
 * The first form serves until it gets a signal. The second keeps two bulk transfers or calls in
 * flight to each address, with congestion control on or off. At the Unix time END_S it prints the
 * rate to each address since START_S, in Gb/s, and exits.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/util.h"
#include "fairverbs/rma.h"
#include "fairverbs/rpc.h"

#define MESSAGE_BYTES (64 * KIB)
#define MESSAGES_IN_FLIGHT 2
#define MAX_STREAMS 16
/* All hosts share this machine's cores, so an idle end sleeps at once. */
#define SPIN_NS 1
#define REGION 0
#define CALL_TYPE 0

/* The traffic to one address. */
struct stream {
    struct fv_rma_peer *peer;
    struct fv_rma_transfer transfer;
    struct fv_rpc_session *session;
    struct fv_rpc_submission call;
    uint64_t bytes;
};

static const struct fv_rma_key key = {{1}};
static uint8_t memory[MESSAGE_BYTES];
static double start_s, end_s;

static void require(bool is_true, const char *cause)
{
    if (is_true)
        return;
    fprintf(stderr, "bench-incast: %s\n", cause);
    exit(EXIT_FAILURE);
}

static void check_rma(int status)
{
    require(!status, fv_rma_strerror(status));
}

static void check_rpc(int status)
{
    require(!status, fv_rpc_strerror(status));
}

static double now_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / SECOND;
}

static void count_message(struct stream *stream)
{
    stream->bytes += now_s() >= start_s ? MESSAGE_BYTES : 0;
}

/* RMA has no switch for its congestion windows, but no delay reaches a target of one second. */
static struct fv_rma *open_rma(const char *address, bool has_control)
{
    struct fv_rma_options options = {sizeof(options), address, .spin_ns = SPIN_NS,
                                     .remote_delay_ns = has_control ? 0 : SECOND};
    struct fv_rma *rma;

    require(!fv_rma_open(&options, &rma), fv_rma_last_error());
    return rma;
}

static struct fv_rpc *open_rpc(const char *address, bool has_control)
{
    struct fv_rpc_options options = {sizeof(options), address, .spin_ns = SPIN_NS,
                                     .flags = has_control ? 0 : FV_RPC_NO_CONGESTION_CONTROL};
    struct fv_rpc *rpc;

    require(!fv_rpc_open(&options, &rpc), fv_rpc_last_error());
    return rpc;
}

static void announce(void)
{
    puts("ready");
    fflush(stdout);
}

static _Noreturn void serve_rma(const char *address)
{
    struct fv_rma *rma = open_rma(address, true);

    check_rma(fv_rma_expose(rma, REGION, memory, sizeof(memory), FV_RMA_READ | FV_RMA_WRITE, &key));
    announce();
    for (;;)
        check_rma(fv_rma_run(rma, FV_RMA_FOREVER));
}

static void acknowledge(struct fv_rpc_request *request, const void *data, size_t size,
                        void *context)
{
    (void)size, (void)context;
    fv_rpc_respond(request, data, 0);
}

static _Noreturn void serve_rpc(const char *address)
{
    struct fv_rpc *rpc = open_rpc(address, true);

    check_rpc(fv_rpc_handle(rpc, CALL_TYPE, 0, acknowledge, NULL));
    announce();
    for (;;)
        check_rpc(fv_rpc_run(rpc, FV_RPC_FOREVER));
}

static void transfer_next(int status, void *context)
{
    struct stream *stream = context;

    check_rma(status);
    count_message(stream);
    check_rma(fv_rma_start(stream->peer, &stream->transfer));
}

static void run_rma(uint32_t operation, bool has_control, char **addresses, struct stream *stream)
{
    struct fv_rma *rma = open_rma(NULL, has_control);
    struct fv_rma_grant grant = {.region = REGION, .operation = operation};

    check_rma(fv_rma_derive(&key, fv_rma_host(rma), &grant));
    for (; *addresses; addresses++, stream++) {
        require(!fv_rma_attach(rma, *addresses, &stream->peer), fv_rma_last_error());
        check_rma(fv_rma_add_grant(stream->peer, &grant));
        stream->transfer = (struct fv_rma_transfer){
            sizeof(stream->transfer), REGION, operation, .buffer = memory, sizeof(memory),
            .done = transfer_next,    stream};
        for (int i = 0; i < MESSAGES_IN_FLIGHT; i++)
            check_rma(fv_rma_start(stream->peer, &stream->transfer));
    }
    require(now_s() < start_s, "the set-up ended after the measurement had begun");
    while (now_s() < end_s)
        check_rma(fv_rma_run(rma, 10 * MILLISECOND));
}

static void call_next(int status, const void *response, size_t size, void *context)
{
    struct stream *stream = context;

    (void)response, (void)size;
    check_rpc(status);
    count_message(stream);
    check_rpc(fv_rpc_submit(stream->session, &stream->call, NULL));
}

static void run_rpc(bool has_control, char **addresses, struct stream *stream)
{
    struct fv_rpc *rpc = open_rpc(NULL, has_control);
    void *request = fv_rpc_alloc(rpc, MESSAGE_BYTES);

    require(request, "no memory for the request");
    memset(request, 'x', MESSAGE_BYTES);
    for (; *addresses; addresses++, stream++) {
        require(!fv_rpc_connect(rpc, *addresses, &stream->session), fv_rpc_last_error());
        stream->call = (struct fv_rpc_submission){sizeof(stream->call), CALL_TYPE,         request,
                                                  MESSAGE_BYTES,        .done = call_next, stream};
        for (int i = 0; i < MESSAGES_IN_FLIGHT; i++)
            check_rpc(fv_rpc_submit(stream->session, &stream->call, NULL));
    }
    require(now_s() < start_s, "the set-up ended after the measurement had begun");
    while (now_s() < end_s)
        check_rpc(fv_rpc_run(rpc, 10 * MILLISECOND));
}

int main(int count, char **words)
{
    static struct stream streams[MAX_STREAMS];
    const int first_address = 5;

    if (count == 3 && strcmp(words[1], "rma-target") == 0)
        serve_rma(words[2]);
    if (count == 3 && strcmp(words[1], "rpc-server") == 0)
        serve_rpc(words[2]);
    require(count > first_address && count <= first_address + MAX_STREAMS,
            "bench/scripts/incast starts this program; see the head of bench/programs/incast.c");

    bool has_control = strcmp(words[2], "on") == 0;
    start_s = strtod(words[3], NULL);
    end_s = strtod(words[4], NULL);
    if (strcmp(words[1], "rpc-call") == 0)
        run_rpc(has_control, words + first_address, streams);
    else
        run_rma(strcmp(words[1], "rma-read") == 0 ? FV_RMA_READ : FV_RMA_WRITE, has_control,
                words + first_address, streams);
    for (int i = 0; i < count - first_address; i++)
        printf("%f\n", 8e-9 * (double)streams[i].bytes / (end_s - start_s));
    return EXIT_SUCCESS;
}
