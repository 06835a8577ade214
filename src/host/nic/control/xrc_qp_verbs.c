#include "host/nic/control/xrc_qp_verbs.h"

#include <errno.h>
#include <stdlib.h>

#include "host/nic/control/qp_life.h"
#include "host/nic/transport/slow_path.h"
#include "host/nic/transport/xrc_select.h"
#include "host/nic/verbs/directory.h"
#include "host/nic/verbs/xrc.h"
#include "host/nic/wire/wire.h"

/* The arguments and the results of a call to the engine. */
struct holder_change {
    struct xrc_holder *holder;
    struct qp *qp;
    uint32_t qp_number;
    int error;
    /* For a release: who takes the QP over, if anybody, and that holder's path to the peer. */
    struct xrc_holder *heir;
    struct path *path; /* On return, the path that the caller must put. */
    struct wire *wire; /* On return, the wire that the caller must close. */
};

static uint32_t handle_of(const struct xrc_holder *holder)
{
    return holder->async_event.handle;
}

static int new_holder(const struct command *command, struct xrc_holder **holder)
{
    struct context *context = command->context;
    struct xrcd *xrcd = table_get(&context->xrcds, command->request->handle);
    int error = xrcd ? command_reserve_handle(command, &context->qps, "queue pairs") : -ENOENT;

    if (error)
        return error;
    if (!(*holder = malloc(sizeof(**holder))))
        return -ENOMEM;
    **holder = (struct xrc_holder){.context = context, .xrcd = xrcd};
    list_init(&(*holder)->link);
    event_source_init(&(*holder)->async_event, command->reply->handle);
    return 0;
}

static void count_holder(struct qp *qp, const struct xrc_holder *holder, int change)
{
    qp->xrc->holder_count += change;
    holder->xrcd->users += change;
    holder->context->tenant->objects.qps += change;
}

static struct qp *new_qp(const struct xrc_holder *holder)
{
    const struct ibv_qp_cap none = {.max_send_sge = 1, .max_recv_sge = 1};
    size_t size =
        align_up(sizeof(struct xrc_receiver) + qp_memory_size(IBV_QPT_XRC_RECV, &none), CACHE_LINE);
    struct xrc_receiver *xrc = aligned_alloc(CACHE_LINE, size);

    if (!xrc)
        return NULL;
    memset(xrc, 0, size);
    xrc->domain = holder->xrcd->domain;
    xrc->pd.space = &holder->context->memory;
    list_init(&xrc->holders);
    list_init(&xrc->srq_link);

    struct qp *qp = qp_life_allocate(&(struct qp){
        .type = IBV_QPT_XRC_RECV,
        .handle = handle_of(holder),
        .context = holder->context,
        .pd = &xrc->pd,
        .xrc = xrc,
        .memory = qp_memory_at(xrc->queues, IBV_QPT_XRC_RECV, &none),
    });
    if (qp)
        xrc->qp = qp;
    else
        free(xrc);
    return qp;
}

static void link_new_qp(void *argument)
{
    struct holder_change *change = argument;

    list_append(&change->qp->xrc->holders, &change->holder->link);
    count_holder(change->qp, change->holder, 1);
    qp_life_link(change->qp);
}

int xrc_qp_verbs_create(const struct command *command)
{
    struct holder_change change = {0};
    int error = new_holder(command, &change.holder);

    if (error)
        return error;
    if (!(change.qp = new_qp(change.holder))) {
        free(change.holder);
        return -ENOMEM;
    }
    engine_call(command->context->engine, link_new_qp, &change);
    command->reply->number = change.qp->number;
    return 0;
}

/* A QP of another domain gives the same error as no QP, so the error reveals nothing. */
static void add_holder(void *argument)
{
    struct holder_change *change = argument;
    struct xrc_holder *holder = change->holder;
    struct qp *qp = directory_find_qp(holder->context->nic, change->qp_number);

    if (!qp || !qp->xrc || qp->xrc->domain != holder->xrcd->domain) {
        change->error = -EINVAL;
    } else if (qp->xrc->holder_count == LIMIT_QP_HOLDERS) {
        change->error = -ENOMEM;
    } else {
        list_append(&qp->xrc->holders, &holder->link);
        count_holder(qp, holder, 1);
        table_put(&holder->context->qps, handle_of(holder), qp);
    }
}

int xrc_qp_verbs_open(const struct command *command)
{
    struct nic *nic = command->context->nic;
    struct holder_change change = {.qp_number = command->request->qp_number};
    int error = new_holder(command, &change.holder);

    if (error)
        return error;
    pthread_mutex_lock(&nic->xrc_lock);
    engine_call(nic->engine, add_holder, &change);
    pthread_mutex_unlock(&nic->xrc_lock);
    if (change.error)
        free(change.holder);
    if (change.error == -ENOMEM)
        return reason_set(&command->reply->reason, -ENOMEM,
                          "this XRC receive QP is already open %u times", LIMIT_QP_HOLDERS);
    return change.error;
}

/* The heir got no path of its own, and the old path is about to go, so the connection ends. */
static void cut_wire(struct qp *qp, struct holder_change *change)
{
    if (qp_is_ready(qp))
        qp_raise_event(qp, IBV_EVENT_QP_FATAL);
    qp_halt(qp, qp_is_ready(qp) ? IBV_QPS_ERR : qp->state, true);
    change->wire = qp->wire;
    qp->wire = NULL;
    qp_life_choose_transport(qp);
}

/* Moves the QP to the heir's context and tenant. A message that is under way continues. */
static void hand_over(struct qp *qp, struct holder_change *change)
{
    struct context *context = change->heir->context;
    struct job old_job = qp->job;

    if (qp->wire && !change->path)
        cut_wire(qp, change);
    job_cancel(&qp->job);
    doorbell_poller_unwatch(&context->engine->poller, &qp->job);
    packet_hook_forget(qp_hook(qp), qp);

    qp->context = context;
    qp->handle = handle_of(change->heir);
    qp->xrc->pd.space = qp->requester.dma.owner = &context->memory;
    job_init(&qp->job, context->tenant, old_job.run);
    qp->job.dscps = old_job.dscps;
    qp->job.sls = old_job.sls;
    if (qp->wire)
        wire_change_tenant(qp, &change->path);
    slow_path_update(qp);
    job_wake(&qp->job);
}

static void remove_holder(void *argument)
{
    struct holder_change *change = argument;
    struct xrc_holder *holder = change->holder;
    struct qp *qp = change->qp;

    list_remove(&holder->link);
    count_holder(qp, holder, -1);
    event_cancel(&holder->context->async_events, &holder->async_event);
    if (!qp->xrc->holder_count) {
        qp_life_unlink(qp);
        xrc_deselect(qp);
        change->wire = qp->wire;
        return;
    }
    table_remove(&holder->context->qps, handle_of(holder));
    if (change->heir)
        hand_over(qp, change);
}

static struct xrc_holder *find_holder(const struct qp *qp, const struct command *command)
{
    struct xrc_holder *holder = list_first(&qp->xrc->holders, struct xrc_holder, link);

    while (holder->context != command->context || handle_of(holder) != command->request->handle)
        holder = container_of(holder->link.next, struct xrc_holder, link);
    return holder;
}

void xrc_qp_verbs_release(const struct command *command, struct qp *qp)
{
    struct nic *nic = command->context->nic;
    struct xrc_receiver *xrc = qp->xrc;

    /* The lock also keeps the heir's session from closing its context and leaving its tenant. */
    pthread_mutex_lock(&nic->xrc_lock);

    struct holder_change change = {.holder = find_holder(qp, command), .qp = qp};
    bool is_last = xrc->holder_count == 1;
    if (!is_last && xrc->holders.next == &change.holder->link) {
        change.heir = container_of(change.holder->link.next, struct xrc_holder, link);
        if (qp->wire && path_get(change.heir->context->tenant, &qp->wire->host, &change.path))
            change.path = NULL;
    }
    engine_call(nic->engine, remove_holder, &change);
    path_put(change.path);
    wire_close(change.wire);
    pthread_mutex_unlock(&nic->xrc_lock);

    free(change.holder);
    if (is_last) {
        free(xrc);
        free(qp);
    }
}
