/* The public functions of libfairverbs-rpc, which run the core on a UD endpoint. */
#include <stdlib.h>

#include "services/datagram/options.h"
#include "services/rpc/core.h"
#include "services/rpc/workers.h"

struct fv_rpc {
    struct rpc_core core;
    struct endpoint endpoint;
    struct workers workers;
    struct registered *chunks; /* The pool's memory. */
};

static _Thread_local struct reason last_error;

static struct fv_rpc *rpc_of(const struct rpc_core *core)
{
    return container_of(core, struct fv_rpc, core);
}

const char *fv_rpc_strerror(int status)
{
    static const char *const texts[] = {
        [0] = "success",
        [EMSGSIZE] = "the message is too large",
        [ENOMEM] = "no memory for the message",
        [EAGAIN] = "at a limit: try again",
        [ENOSYS] = "the server has no handler for this type",
        [ECONNREFUSED] = "nobody listens at the address",
        [EHOSTUNREACH] = "the device has no way to the address",
        [EPROTONOSUPPORT] = "the server speaks another protocol",
        [ETIMEDOUT] = "the call's time ran out",
        [ECANCELED] = "the call was cancelled",
        [EHOSTDOWN] = "the server has gone, or is silent",
        [ECONNRESET] = "the server has restarted",
        [ESTALE] = "the server had given this client up for dead",
        [EIO] = "the device has failed",
        [EDEADLK] = "the loop cannot be run from a callback",
    };
    unsigned number = -(unsigned)status;

    return number < ARRAY_SIZE(texts) && texts[number] ? texts[number] : strerror((int)number);
}

const char *fv_rpc_last_error(void)
{
    return last_error.text;
}

static void look_up(struct rpc_core *core, struct fv_rpc_session *session)
{
    struct endpoint *endpoint = &rpc_of(core)->endpoint;

    directory_look_up(&endpoint->directory, session->directory_entry, endpoint->now_ns);
}

static void on_result(struct directory *directory, struct directory_entry *entry, int error)
{
    (void)directory;
    list_for_each (session, &entry->users, struct fv_rpc_session, user)
        session_on_lookup(session, error, &entry->info);
}

static void end_lookups(struct rpc_core *core, struct fv_rpc_session *session)
{
    (void)core;
    if (session->directory_entry)
        directory_leave(session->directory_entry, &session->user);
    session->directory_entry = NULL;
}

static void delegate(struct rpc_core *core, struct fv_rpc_request *request)
{
    workers_run(&rpc_of(core)->workers, request);
}

static bool map_chunk(struct pool *pool, size_t index, void *address, uint32_t *key)
{
    struct fv_rpc *rpc = container_of(pool, struct fv_rpc, core.pool);
    struct registered *chunk = &rpc->chunks[index];

    if (registered_create(chunk, rpc->endpoint.queues.pd, address, POOL_CHUNK_BYTES, 0,
                          &last_error))
        return false;
    *key = chunk->mr->lkey;
    return true;
}

static bool advance(struct protocol *protocol, uint64_t now_ns)
{
    bool had_posts =
        workers_take_posts(&container_of(protocol, struct fv_rpc, core.protocol)->workers);

    return core_advance(protocol, now_ns) || had_posts;
}

static int start(struct fv_rpc *rpc, const struct fv_rpc_options *options)
{
    static const struct rpc_owner owner = {look_up, end_lookups, delegate};
    int error = endpoint_open(&rpc->endpoint,
                              &(struct endpoint_options){options->address, options->device,
                                                         RPC_PROTOCOL, options->receive_depth,
                                                         options->traffic_class, options->spin_ns},
                              &last_error);

    if (error)
        return error;
    if (core_init(&rpc->core, options, &rpc->endpoint.queues.io, &owner) ||
        !(rpc->chunks = calloc(rpc->core.pool.capacity / POOL_CHUNK_BYTES, sizeof(*rpc->chunks))))
        return reason_set(&last_error, -ENOMEM,
                          "no address space for max_memory_bytes, max_calls and max_sessions");
    rpc->core.pool.map_chunk = map_chunk;
    rpc->core.protocol.advance = advance;
    rpc->endpoint.protocol = &rpc->core.protocol;
    rpc->endpoint.directory.on_result = on_result;
    return 0;
}

static void destroy(struct fv_rpc *rpc)
{
    for (size_t i = 0; i < rpc->core.pool.mapped_bytes / POOL_CHUNK_BYTES; i++)
        registered_destroy(&rpc->chunks[i], false);
    endpoint_close(&rpc->endpoint);
    if (rpc->core.io)
        core_destroy(&rpc->core);
    workers_destroy(&rpc->workers);
    free(rpc->chunks);
    free(rpc);
}

int fv_rpc_open(const struct fv_rpc_options *options, struct fv_rpc **opened)
{
    struct fv_rpc_options resolved = {0};
    int error;

    *opened = NULL;
    if (options && options_copy(&resolved, sizeof(resolved),
                                SIZE_THROUGH(struct fv_rpc_options, context), options))
        return reason_set(&last_error, -EINVAL, OPTIONS_MISMATCH);
    if ((error = core_resolve_options(&resolved, &last_error)))
        return error;

    struct fv_rpc *rpc = calloc(1, sizeof(*rpc));
    if (!rpc)
        return adapter_error("calloc", &last_error);
    workers_init(&rpc->workers, &rpc->endpoint);
    if ((error = start(rpc, &resolved)))
        destroy(rpc);
    else
        *opened = rpc;
    return error;
}

void fv_rpc_close(struct fv_rpc *rpc)
{
    if (!rpc)
        return;
    workers_stop(&rpc->workers);
    client_stop(&rpc->core, -ECANCELED);
    endpoint_finish(&rpc->endpoint);
    destroy(rpc);
}

uint16_t fv_rpc_port(const struct fv_rpc *rpc)
{
    return rpc->endpoint.port;
}

int fv_rpc_run(struct fv_rpc *rpc, uint64_t timeout_ns)
{
    int error = endpoint_run(&rpc->endpoint, timeout_ns);

    if (unlikely(error == -EIO)) {
        client_stop(&rpc->core, error);
        endpoint_advance_stopped(&rpc->endpoint);
    }
    return error;
}

int fv_rpc_fd(struct fv_rpc *rpc)
{
    return endpoint_export_fd(&rpc->endpoint);
}

int fv_rpc_post(struct fv_rpc *rpc, void (*task)(void *context), void *context)
{
    return workers_post_task(&rpc->workers, task, context);
}

void fv_rpc_get_stats(struct fv_rpc *rpc, struct fv_rpc_stats *stats)
{
    struct fv_rpc_stats ours = rpc->core.stats;

    ours.client_sessions = rpc->core.client.numbers.count;
    ours.server_sessions = rpc->core.server.numbers.count;
    ours.buffer_bytes = rpc->core.pool.used;
    ours.unroutable_packets = rpc->endpoint.queues.unroutable;
    options_copy_out(stats, &ours, sizeof(ours));
}

void *fv_rpc_alloc(struct fv_rpc *rpc, size_t size)
{
    return pool_alloc(&rpc->core.pool, size);
}

void fv_rpc_free(struct fv_rpc *rpc, void *buffer)
{
    pool_release(&rpc->core.pool, buffer);
}

int fv_rpc_connect(struct fv_rpc *rpc, const char *address, struct fv_rpc_session **connected)
{
    struct fv_rpc_session *session;
    struct directory_entry *entry;
    int error = session_create(&rpc->core, endpoint_now_ns(&rpc->endpoint), &session);

    *connected = NULL;
    if (error)
        return reason_set(&last_error, error, "%s",
                          error == -EAGAIN ? "there are max_sessions sessions already"
                                           : fv_rpc_strerror(error));
    if ((error = directory_join(&rpc->endpoint.directory, address, &session->user, &entry,
                                &last_error))) {
        session_release(session);
        return error;
    }
    session->directory_entry = entry;
    if (entry->info.incarnation)
        session_on_lookup(session, 0, &entry->info);
    endpoint_note_work(&rpc->endpoint);
    *connected = session;
    return 0;
}

int fv_rpc_session_status(const struct fv_rpc_session *session)
{
    return session->status;
}

void fv_rpc_disconnect(struct fv_rpc_session *session)
{
    if (!session)
        return;
    endpoint_note_work(&rpc_of(session->core)->endpoint);
    session_release(session);
}

int fv_rpc_submit(struct fv_rpc_session *session, const struct fv_rpc_submission *call,
                  uint64_t *id)
{
    struct endpoint *endpoint = &rpc_of(session->core)->endpoint;
    struct fv_rpc_submission submission;

    if (options_copy(&submission, sizeof(submission),
                     SIZE_THROUGH(struct fv_rpc_submission, context), call))
        return -EINVAL;
    endpoint_note_work(endpoint);
    return call_submit(session, &submission, submission.timeout_ns ? clock_now_ns() : 0, id);
}

int fv_rpc_cancel(struct fv_rpc *rpc, uint64_t id)
{
    endpoint_note_work(&rpc->endpoint);
    return call_cancel(&rpc->core, id);
}

struct wait {
    bool is_over;
    ssize_t result;
};

static void end_wait(int status, const void *response, size_t size, void *context)
{
    (void)response;
    *(struct wait *)context = (struct wait){true, status ? status : (ssize_t)size};
}

ssize_t fv_rpc_call(struct fv_rpc_session *session, uint16_t type, const void *request,
                    size_t request_size, void *response, size_t response_capacity,
                    uint64_t timeout_ns)
{
    struct fv_rpc *rpc = rpc_of(session->core);
    struct wait wait = {0};
    struct fv_rpc_submission call = {sizeof(call), type,     request,
                                     request_size, response, response_capacity,
                                     timeout_ns,   end_wait, &wait};
    int error = rpc->endpoint.is_running ? -EDEADLK : fv_rpc_submit(session, &call, NULL);

    /* Any failure of the loop also ends the call, so its result can be ignored. */
    while (!error && !wait.is_over)
        fv_rpc_run(rpc, FV_RPC_FOREVER);
    return error ? error : wait.result;
}

int fv_rpc_handle(struct fv_rpc *rpc, uint16_t type, uint32_t flags, fv_rpc_handler *handler,
                  void *context)
{
    bool is_on_worker = flags & FV_RPC_ON_WORKER;

    if (flags & ~FV_RPC_ON_WORKER)
        return -EINVAL;
    if (is_on_worker && workers_start(&rpc->workers, rpc->core.options.workers))
        return -EAGAIN;
    return server_set_handler(&rpc->core.server, type,
                              (struct handler){handler, context, is_on_worker});
}

const void *fv_rpc_keep(struct fv_rpc_request *request)
{
    return request_keep(request);
}

int fv_rpc_is_abandoned(const struct fv_rpc_request *request)
{
    return request->is_abandoned;
}

static int respond(struct fv_rpc_request *request, const void *data, size_t size, bool may_share)
{
    struct fv_rpc *rpc = rpc_of(request->core);
    int error = request_set_response(request, data, size, may_share);

    if (request->handler.is_on_worker) {
        workers_post_answer(&rpc->workers, request);
    } else {
        request_answer(request);
        endpoint_note_work(&rpc->endpoint);
    }
    return error;
}

int fv_rpc_respond(struct fv_rpc_request *request, const void *data, size_t size)
{
    return respond(request, data, size, false);
}

int fv_rpc_respond_buffer(struct fv_rpc_request *request, const void *buffer, size_t size)
{
    return respond(request, buffer, size, true);
}
