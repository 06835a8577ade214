/* The transport over libfairverbs-rpc, with the library's default options. */
#include <errno.h>
#include <fairverbs/rpc.h>

#include "support.h"
#include "transport.h"

#define TYPE 0
/* A session has eight calls under way at most, so a busy peer needs several sessions. */
#define SESSIONS 8

struct peer {
    struct fv_rpc_session *sessions[SESSIONS];
    unsigned calls;
};

struct call {
    response_handler *done;
    void *context;
};

static struct fv_rpc *rpc;
static request_handler *serve;

static void on_request(struct fv_rpc_request *request, const void *bytes, size_t size, void *unused)
{
    (void)unused;
    serve((struct request *)request, bytes, size);
}

void transport_open(const char *address, request_handler *handler)
{
    struct fv_rpc_options options = {sizeof(options), .address = address};

    serve = handler;
    if (fv_rpc_open(&options, &rpc))
        errx(EXIT_FAILURE, "%s", fv_rpc_last_error());
    if (handler && fv_rpc_handle(rpc, TYPE, 0, on_request, NULL))
        errx(EXIT_FAILURE, "out of memory");
}

struct peer *transport_connect(const char *address)
{
    struct peer *peer = must_have(calloc(1, sizeof(*peer)));

    for (int i = 0; i < SESSIONS; i++) {
        if (fv_rpc_connect(rpc, address, &peer->sessions[i]))
            errx(EXIT_FAILURE, "%s", fv_rpc_last_error());
    }
    return peer;
}

static void on_response(int status, const void *bytes, size_t size, void *context)
{
    struct call call = *(struct call *)context;

    free(context);
    call.done(call.context, status ? NULL : bytes, size);
}

void transport_call(struct peer *peer, const void *bytes, size_t size, response_handler *done,
                    void *context)
{
    struct call *call = must_have(malloc(sizeof(*call)));
    struct fv_rpc_submission submission = {sizeof(submission),  TYPE,           bytes, size,
                                           .done = on_response, .context = call};

    *call = (struct call){done, context};

    int error = fv_rpc_submit(peer->sessions[peer->calls++ % SESSIONS], &submission, NULL);
    if (error)
        on_response(error, NULL, 0, call);
}

void transport_respond(struct request *request, const void *bytes, size_t size)
{
    fv_rpc_respond((struct fv_rpc_request *)request, bytes, size);
}

void transport_run(void)
{
    int error = fv_rpc_run(rpc, FV_RPC_FOREVER);

    if (error && error != -EINTR)
        errx(EXIT_FAILURE, "%s", fv_rpc_strerror(error));
}
