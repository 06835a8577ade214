/* The server and the client of the RPC benchmarks. They use only the library's public API. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "bench/services/service_pair.h"
#include "fairverbs/rpc.h"

enum {
    TYPE_ECHO,
    TYPE_FIXED, /* The response has the test's `response_bytes`, whatever the request. */
};

static struct fv_rpc *rpc;

static int open_endpoint(const struct service_test *test, struct reason *reason)
{
    int error = fv_rpc_open(&(struct fv_rpc_options){.struct_size = sizeof(struct fv_rpc_options),
                                                     .address = test->is_server ? ":0" : NULL,
                                                     .flags = test->flags},
                            &rpc);

    return error ? reason_set(reason, error, "%s", fv_rpc_last_error()) : 0;
}

static void *fill_buffer(size_t size)
{
    void *buffer = fv_rpc_alloc(rpc, size);

    return buffer ? memset(buffer, 'x', size) : NULL;
}

static void echo(struct fv_rpc_request *request, const void *data, size_t size, void *context)
{
    (void)context;
    fv_rpc_respond(request, data, size);
}

struct fixed_response {
    const void *bytes;
    size_t size;
};

static void respond_fixed(struct fv_rpc_request *request, const void *data, size_t size,
                          void *context)
{
    const struct fixed_response *fixed = context;

    (void)data, (void)size;
    fv_rpc_respond_buffer(request, fixed->bytes, fixed->size);
}

static int run_server(const struct service_test *test, struct reason *reason)
{
    static struct fixed_response fixed;
    int error = open_endpoint(test, reason);

    if (error)
        return error;
    fixed = (struct fixed_response){fill_buffer(test->response_bytes), test->response_bytes};
    if (!fixed.bytes || fv_rpc_handle(rpc, TYPE_ECHO, 0, echo, NULL) ||
        fv_rpc_handle(rpc, TYPE_FIXED, 0, respond_fixed, &fixed))
        return reason_set(reason, -ENOMEM, "no memory for the response");
    service_pair_announce(fv_rpc_port(rpc));
    while (!(error = fv_rpc_run(rpc, FV_RPC_FOREVER)))
        continue;
    return reason_set(reason, error, "%s", fv_rpc_strerror(error));
}

static struct {
    const struct service_test *test;
    struct client_run *run;
    struct fv_rpc_session **sessions;
    uint32_t next; /* The session for the next call, in round-robin order. */
    struct fv_rpc_submission call;
    bool continues;
    int error;
} client;

static void submit(void)
{
    int error = fv_rpc_submit(client.sessions[client.next], &client.call, NULL);

    client.error = error ? error : client.error;
    if (++client.next == client.test->clients)
        client.next = 0;
}

static void on_response(int status, const void *response, size_t size, void *context)
{
    (void)response, (void)context;
    if (status || size != client.test->response_bytes)
        client.error = status ? status : -EBADMSG;
    if (client.test->depth == 1)
        client.continues = client_run_record_response(client.run);
    else
        client.run->done++;
    submit();
}

static int open_sessions(const struct service_test *test)
{
    char address[32];
    int error = 0;

    snprintf(address, sizeof(address), "127.0.0.1:%" PRIu64, test->server_port);
    for (uint32_t i = 0; !error && i < test->clients; i++)
        error = fv_rpc_connect(rpc, address, &client.sessions[i]);
    for (uint32_t i = 0; !error && i < test->clients; i++) {
        while ((error = fv_rpc_session_status(client.sessions[i])) == -EINPROGRESS)
            fv_rpc_run(rpc, FV_RPC_FOREVER);
    }
    return error;
}

static int run_client(const struct service_test *test, struct client_run *run,
                      struct reason *reason)
{
    int error = open_endpoint(test, reason);

    if (error)
        return error;
    client.test = test;
    client.run = run;
    client.sessions = calloc(test->clients, sizeof(struct fv_rpc_session *));
    client.call = (struct fv_rpc_submission){
        .struct_size = sizeof(client.call),
        .type = test->request_bytes == test->response_bytes ? TYPE_ECHO : TYPE_FIXED,
        .request = fill_buffer(test->request_bytes),
        .request_size = test->request_bytes,
        .done = on_response};
    client.error = client.sessions && client.call.request ? open_sessions(test) : -ENOMEM;
    client.continues = client_run_continues(run);
    for (uint32_t i = 0; !client.error && i < test->depth; i++)
        submit();
    /*
     * Check the time only after a response, so that the run does not end in the middle of a large
     * call.
     */
    while (client.continues && !client.error) {
        uint64_t done = run->done;

        fv_rpc_run(rpc, FV_RPC_FOREVER);
        if (test->depth > 1 && run->done != done)
            client.continues = client_run_continues(run);
    }
    return client.error ? reason_set(reason, client.error, "a call has failed: %s",
                                     fv_rpc_strerror(client.error))
                        : 0;
}

const struct service_ops rpc_ops = {run_server, run_client};
