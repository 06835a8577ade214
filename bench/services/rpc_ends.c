/* The two ends of an RPC benchmark, by the public functions alone. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "bench/services/service_pair.h"
#include "fairverbs/rpc.h"

enum {
    TYPE_ECHO,
    TYPE_FIXED, /* The response is the script's size, whatever the request. */
};

static struct fv_rpc *rpc;

static int open_endpoint(const struct script *script, struct reason *reason)
{
    int error = fv_rpc_open(&(struct fv_rpc_options){.struct_size = sizeof(struct fv_rpc_options),
                                                     .address = script->is_server ? ":0" : NULL,
                                                     .flags = script->flags},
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

struct fixed {
    const void *bytes;
    size_t size;
};

static void answer(struct fv_rpc_request *request, const void *data, size_t size, void *context)
{
    const struct fixed *fixed = context;

    (void)data, (void)size;
    fv_rpc_respond_buffer(request, fixed->bytes, fixed->size);
}

static int serve(const struct script *script, struct reason *reason)
{
    static struct fixed fixed;
    int error = open_endpoint(script, reason);

    if (error)
        return error;
    fixed = (struct fixed){fill_buffer(script->response_bytes), script->response_bytes};
    if (!fixed.bytes || fv_rpc_handle(rpc, TYPE_ECHO, 0, echo, NULL) ||
        fv_rpc_handle(rpc, TYPE_FIXED, 0, answer, &fixed))
        return reason_set(reason, -ENOMEM, "no memory for the response");
    duet_announce(fv_rpc_port(rpc));
    while (!(error = fv_rpc_run(rpc, FV_RPC_FOREVER)))
        continue;
    return reason_set(reason, error, "%s", fv_rpc_strerror(error));
}

static struct {
    const struct script *script;
    struct lap *lap;
    struct fv_rpc_session **sessions;
    uint32_t next; /* The sessions take turns. */
    struct fv_rpc_submission call;
    bool goes_on;
    int error;
} client;

static void submit(void)
{
    int error = fv_rpc_submit(client.sessions[client.next], &client.call, NULL);

    client.error = error ? error : client.error;
    if (++client.next == client.script->clients)
        client.next = 0;
}

static void on_response(int status, const void *response, size_t size, void *context)
{
    (void)response, (void)context;
    if (status || size != client.script->response_bytes)
        client.error = status ? status : -EBADMSG;
    if (client.script->depth == 1)
        client.goes_on = lap_note_answer(client.lap);
    else
        client.lap->done++;
    submit();
}

static int open_sessions(const struct script *script)
{
    char address[32];
    int error = 0;

    snprintf(address, sizeof(address), "127.0.0.1:%" PRIu64, script->door);
    for (uint32_t i = 0; !error && i < script->clients; i++)
        error = fv_rpc_connect(rpc, address, &client.sessions[i]);
    for (uint32_t i = 0; !error && i < script->clients; i++) {
        while ((error = fv_rpc_session_status(client.sessions[i])) == -EINPROGRESS)
            fv_rpc_run(rpc, FV_RPC_FOREVER);
    }
    return error;
}

static int ask(const struct script *script, struct lap *lap, struct reason *reason)
{
    int error = open_endpoint(script, reason);

    if (error)
        return error;
    client.script = script;
    client.lap = lap;
    client.sessions = calloc(script->clients, sizeof(struct fv_rpc_session *));
    client.call = (struct fv_rpc_submission){
        .struct_size = sizeof(client.call),
        .type = script->request_bytes == script->response_bytes ? TYPE_ECHO : TYPE_FIXED,
        .request = fill_buffer(script->request_bytes),
        .request_size = script->request_bytes,
        .done = on_response};
    client.error = client.sessions && client.call.request ? open_sessions(script) : -ENOMEM;
    client.goes_on = lap_goes_on(lap);
    for (uint32_t i = 0; !client.error && i < script->depth; i++)
        submit();
    /* The lap ends on an answer, so that no large call is counted in part. */
    while (client.goes_on && !client.error) {
        uint64_t done = lap->done;

        fv_rpc_run(rpc, FV_RPC_FOREVER);
        if (script->depth > 1 && lap->done != done)
            client.goes_on = lap_goes_on(lap);
    }
    return client.error ? reason_set(reason, client.error, "a call has failed: %s",
                                     fv_rpc_strerror(client.error))
                        : 0;
}

const struct roles rpc_roles = {serve, ask};
