/* A call's life at the client: submission, its slot, its end and its callback. */

#include <errno.h>

#include "services/rpc/core.h"

#define ALL_SLOTS ((1U << RPC_SLOTS) - 1)

/*
 * Takes the lowest free slot, so that a lightly used session touches few cache lines at each end.
 */
static void take_slot(struct fv_rpc_session *session, struct call *call)
{
    unsigned slot = __builtin_ctz(~(unsigned)session->busy_slots);

    session->slots[slot] = call;
    session->busy_slots |= 1U << slot;
    session->sendable_slots |= 1U << slot;
    session->forget_slots &= ~(1U << slot); /* The new call replaces the old one at the server. */
    call->number = session->numbers[slot] += RPC_SLOTS;
    call->has_slot = true;
    client_schedule(session);
}

static struct call *allocate(struct rpc_core *core)
{
    struct rpc_client *client = &core->client;

    if (list_is_empty(&client->free_calls))
        return client->used_calls < core->options.max_calls ? &client->calls[client->used_calls++]
                                                            : NULL;

    struct call *call = list_first(&client->free_calls, struct call, link);
    list_remove(&call->link);
    return call;
}

int call_submit(struct fv_rpc_session *session, const struct fv_rpc_submission *submission,
                uint64_t now_ns, uint64_t *id)
{
    struct rpc_core *core = session->core;
    struct call *call;

    if (submission->type > UINT16_MAX || !submission->done ||
        (submission->request_size && !submission->request))
        return -EINVAL;
    if (submission->request_size > FV_RPC_MAX_SIZE)
        return -EMSGSIZE;
    if (session->state == SESSION_ENDED)
        return session->status;
    if (session->calls == core->options.max_backlog || !(call = allocate(core)))
        return -EAGAIN;

    /* The heap nodes of an unused call are already clear. */
    uint32_t generation = call->generation + 1;
    memset(call, 0, offsetof(struct call, submission));
    list_init(&call->link);
    call->session = session;
    call->generation = generation;
    call->submission = *submission;
    session->calls++;
    core->stats.unfinished_calls++;
    if (submission->timeout_ns &&
        (call->deadline.key = clock_after(now_ns, submission->timeout_ns)) != NEVER)
        heap_insert(&core->client.deadlines, &call->deadline);
    if (session->busy_slots == ALL_SLOTS)
        list_append(&session->backlog, &call->link);
    else
        take_slot(session, call);
    if (id)
        *id = (uint64_t)generation << 32 | (call - core->client.calls);
    return 0;
}

int call_cancel(struct rpc_core *core, uint64_t id)
{
    struct call *call =
        (uint32_t)id < core->client.used_calls ? &core->client.calls[(uint32_t)id] : NULL;

    if (!call || !call->session || call->generation != id >> 32)
        return -ENOENT;
    call_end(call, -ECANCELED);
    return 0;
}

static void leave_slot(struct fv_rpc_session *session, struct call *call)
{
    unsigned slot = call->number % RPC_SLOTS;

    transfer_charge(call, 0);
    session->slots[slot] = NULL;
    session->busy_slots &= ~(1U << slot);
    session->sendable_slots &= ~(1U << slot);
    if (session->state == SESSION_ENDED)
        return;
    /*
     * Send a FORGET if the handler may still be running, or if the server keeps a large response.
     */
    if (call->furthest && (!call->is_pulling || call->count > 1))
        session->forget_slots |= 1U << slot;
    if (!list_is_empty(&session->backlog)) {
        struct call *next = list_first(&session->backlog, struct call, link);

        list_remove(&next->link);
        take_slot(session, next);
    }
    if (session->sendable_slots || session->forget_slots)
        client_schedule(session);
}

void call_end(struct call *call, int status)
{
    struct fv_rpc_session *session = call->session;
    struct rpc_core *core = session->core;
    struct rpc_client *client = &core->client;

    list_remove(&call->link);
    heap_remove(&client->resends, &call->resend);
    heap_remove(&client->deadlines, &call->deadline);
    if (call->has_slot)
        leave_slot(session, call);
    session->calls--;
    call->session = NULL;
    call->status = status;
    list_append(call->last_send > core->io->completed ? &client->draining : &client->ended,
                &call->link);
}

static void deliver(struct rpc_core *core, struct call *call)
{
    void *owned = call->owns_response ? call->submission.response : NULL;
    int status = call->status;

    /* Free the call first, so that its callback can submit another even at `max_calls`. */
    list_remove(&call->link);
    list_prepend(&core->client.free_calls, &call->link);
    core->stats.unfinished_calls--;
    call->submission.done(status, status ? NULL : call->submission.response,
                          !status || status == -EMSGSIZE ? call->response_size : 0,
                          call->submission.context);
    pool_release(&core->pool, owned);
}

bool calls_deliver(struct rpc_core *core)
{
    struct rpc_client *client = &core->client;
    struct list ended;

    list_for_each (call, &client->draining, struct call, link) {
        if (call->last_send <= core->io->completed) {
            list_remove(&call->link);
            list_append(&client->ended, &call->link);
        }
    }
    if (list_is_empty(&client->ended))
        return false;
    /* Calls that these callbacks end wait for the next pass, so that this loop terminates. */
    list_init(&ended);
    list_append_all(&ended, &client->ended);
    while (!list_is_empty(&ended))
        deliver(core, list_first(&ended, struct call, link));
    return true;
}
