#include "host/nic/control/qp_verbs.h"

#include <errno.h>
#include <stdlib.h>

#include "host/nic/control/address.h"
#include "host/nic/control/qp_acl.h"
#include "host/nic/control/qp_attributes.h"
#include "host/nic/control/qp_life.h"
#include "host/nic/control/xrc_qp_verbs.h"
#include "host/nic/transport/slow_path.h"
#include "host/nic/wire/wire.h"
#include "host/nic/wire/wire_transport.h"

static void link_qp(void *qp)
{
    qp_life_link(qp);
}

static void unlink_qp(void *qp)
{
    qp_life_unlink(qp);
}

static void add_references(struct qp *qp, int change)
{
    qp->pd->users += change;
    qp->send_cq->users += change;
    qp->receive_cq->users += change;
    if (qp->srq)
        qp->srq->users += change;
    qp->segment->queues += change;
    qp->context->tenant->objects.qps += change;
}

int qp_verbs_create(const struct command *command)
{
    const struct create_qp_request *args = &command->request->create_qp;
    struct context *context = command->context;
    struct pd *pd = table_get(&context->pds, args->pd);
    struct cq *send_cq = table_get(&context->cqs, args->send_cq);
    struct cq *receive_cq = table_get(&context->cqs, args->receive_cq);
    struct srq *srq = table_get(&context->srqs, args->srq);
    struct segment *segment;

    if (!pd || !send_cq || !receive_cq || (!srq && args->srq != NO_HANDLE))
        return -ENOENT;
    if (!device_opcodes(args->type) ||
        (args->type == IBV_QPT_UD && !context->memory.staging.large_segment) ||
        !qp_capacity_is_valid(&args->capacity, context_traits(context)))
        return -EINVAL;

    void *start = command_locate_queue(command, args->memory,
                                       qp_memory_size(args->type, &args->capacity), &segment);
    int error = start ? command_reserve_handle(command, &context->qps, "queue pairs") : -EINVAL;
    if (error)
        return error;

    struct qp *qp = qp_life_allocate(&(struct qp){
        .type = args->type,
        .handle = command->reply->handle,
        .context = context,
        .pd = pd,
        .is_managed = args->is_managed,
        .is_gate_qp = args->is_gate_internal,
        .send_cq = send_cq,
        .receive_cq = receive_cq,
        .srq = srq,
        .memory = qp_memory_at(start, args->type, &args->capacity),
        .attributes.cap = args->capacity,
        .segment = segment,
    });
    if (!qp)
        return -ENOMEM;
    if (qp->type == IBV_QPT_UD && context->tenant->port->link &&
        (error = wire_open(qp, NULL, &qp->wire))) {
        free(qp);
        return error;
    }
    add_references(qp, 1);
    engine_call(context->engine, link_qp, qp);
    command->reply->number = qp->number;
    return 0;
}

int qp_verbs_destroy(const struct command *command)
{
    struct qp *qp = table_get(&command->context->qps, command->request->handle);

    if (!qp)
        return -ENOENT;
    if (qp->xrc) {
        xrc_qp_verbs_release(command, qp);
        return 0;
    }
    engine_call(qp->context->engine, unlink_qp, qp);
    add_references(qp, -1);
    wire_close(qp->wire);
    free(qp);
    return 0;
}

/*
 * The engine may fail a QP at any moment, so a change is checked and applied on the engine's
 * thread.
 */
struct qp_change {
    struct qp *qp;
    const struct modify_qp_request *args; /* NULL for a query. */
    bool peer_is_local;
    /*
     * The wire for a new address on another host. On return, the wire that the caller must close.
     */
    struct wire *wire;
    struct reply *reply;
};

static enum ibv_qp_state visible_state(const struct qp *qp)
{
    return qp->drain == DRAIN_NONE ? qp->state : IBV_QPS_SQD;
}

static void enter_state(struct qp *qp, enum ibv_qp_state state)
{
    if (state == IBV_QPS_RESET) {
        qp_life_reset(qp);
    } else if (state == IBV_QPS_ERR) {
        qp_fail(qp);
    } else if (state != IBV_QPS_SQD) {
        qp->drain = DRAIN_NONE;
        qp->attributes.en_sqd_async_notify = false;
        qp_set_state(qp, state);
    } else if (qp->drain == DRAIN_NONE) {
        qp->drain = DRAIN_UNDER_WAY;
    }
}

/* A QP in RTR or RTS cannot change its destination to or from another host. */
static bool changes_remote_host(const struct qp *qp, const struct qp_change *change)
{
    return (change->args->mask & IBV_QP_AV) && qp_is_ready(qp) && (qp->wire || change->wire) &&
           !gid_equals(&change->args->attributes.ah_attr.grh.dgid,
                       &qp->attributes.ah_attr.grh.dgid);
}

/* Whether the QP would enter RTR although its account no longer owns the context's endpoint. */
static bool lacks_endpoint(const struct qp *qp, const struct qp_change *change)
{
    return (change->args->mask & IBV_QP_STATE) &&
           change->args->attributes.qp_state == IBV_QPS_RTR &&
           !vport_is_held(&qp->context->vport, qp->context->nic->overlay.table);
}

static void apply(struct qp *qp, struct qp_change *change)
{
    const struct ibv_qp_attr *args = &change->args->attributes;
    uint32_t mask = change->args->mask;

    qp_attributes_merge(&qp->attributes, args, mask);
    if (mask & IBV_QP_AV) {
        qp->peer_is_local = change->peer_is_local;
        qp->path_rate_mbps = change->args->path_rate_mbps;
        qp_set_marking(qp, args->ah_attr.grh.traffic_class, args->ah_attr.sl);
    }
    if ((mask & IBV_QP_AV) && !qp_is_ready(qp)) {
        struct wire *old = qp->wire;

        qp->wire = change->wire;
        change->wire = old;
        qp_life_choose_transport(qp);
    }
    if (mask & IBV_QP_RQ_PSN)
        qp->responder.expected_psn = qp->attributes.rq_psn;
    if (mask & IBV_QP_SQ_PSN)
        qp->requester.message.psn = qp->attributes.sq_psn;
    if (mask & IBV_QP_STATE)
        enter_state(qp, args->qp_state);
    if (qp->wire)
        wire_transport_modify(qp, mask);
    if (mask & IBV_QP_AV)
        qp_acl_update(qp);
    slow_path_update(qp);
}

static void change_and_report(void *argument)
{
    struct qp_change *change = argument;
    struct qp *qp = change->qp;
    struct reply *reply = change->reply;

    if (change->args) {
        reply->error =
            qp_attributes_check(qp->type, visible_state(qp), change->args, qp->context->device);
        if (!reply->error && lacks_endpoint(qp, change))
            reply->error = -EACCES;
        if (!reply->error && changes_remote_host(qp, change))
            reply->error = -EOPNOTSUPP;
        if (reply->error)
            return;
        apply(qp, change);
    }
    reply->qp = qp->attributes;
    reply->qp.qp_state = reply->qp.cur_qp_state = visible_state(qp);
    reply->qp.sq_draining = qp->drain == DRAIN_UNDER_WAY;
    reply->qp.rq_psn = qp->responder.expected_psn;
    reply->qp.sq_psn = qp->requester.message.psn;
}

static int submit(const struct command *command, struct qp_change *change)
{
    change->qp = table_get(&command->context->qps, command->request->handle);
    change->reply = command->reply;
    if (!change->qp)
        return -ENOENT;
    engine_call(command->context->engine, change_and_report, change);
    return command->reply->error;
}

static int resolve_destination(const struct command *command, struct qp_change *change)
{
    const struct ibv_ah_attr *path = &change->args->attributes.ah_attr;
    struct context *context = command->context;
    struct qp *qp = table_get(&context->qps, command->request->handle);
    struct net_location peer = {.host = path->grh.dgid};

    if (!context->vport.network)
        change->peer_is_local = address_is_local(context->tenant->port, path);
    else if (path->is_global &&
             !vport_locate(&context->vport, &context->nic->overlay, &path->grh.dgid, &peer))
        return 0;
    else
        change->peer_is_local = !path->is_global || net_is_local(&peer);
    if (change->peer_is_local || !context->tenant->port->link || qp->type == IBV_QPT_UD)
        return 0;
    return wire_open(qp, wire_far_end(&peer), &change->wire);
}

int qp_verbs_modify(const struct command *command)
{
    const struct qp *qp = table_get(&command->context->qps, command->request->handle);
    struct modify_qp_request args = command->request->modify_qp;
    struct qp_change change = {.args = &args};

    if (!qp)
        return -ENOENT;
    args.mask &= ~qp_attributes_ignored(qp->type);

    /* A new wire belongs to the QP's tenant, which changes when another holder leaves. */
    pthread_mutex_t *lock = qp->xrc ? &command->context->nic->xrc_lock : NULL;
    if (lock)
        pthread_mutex_lock(lock);

    int error = args.mask & IBV_QP_AV ? resolve_destination(command, &change) : 0;
    if (!error)
        error = submit(command, &change);
    wire_close(change.wire);
    if (lock)
        pthread_mutex_unlock(lock);
    return error;
}

int qp_verbs_query(const struct command *command)
{
    return submit(command, &(struct qp_change){0});
}

static int overrun(const struct command *command)
{
    struct qp *qp = table_get(&command->context->qps, command->request->handle);
    struct cq *cq = table_get(&command->context->cqs, command->request->overrun_cq);

    if (!qp || !cq)
        return -ENOENT;
    cq_overrun(cq);
    if (qp->state != IBV_QPS_RESET && qp->state != IBV_QPS_ERR) {
        qp_raise_event(qp, IBV_EVENT_QP_FATAL);
        qp_fail(qp);
    }
    return 0;
}

int qp_verbs_overrun_cq(const struct command *command)
{
    return command_run_on_engine(command, overrun);
}
