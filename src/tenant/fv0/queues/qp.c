#include "tenant/fv0/queues/qp.h"

#include <stdlib.h>

#include "abi/transport.h"
#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/common/wr_builder.h"
#include "tenant/fv0/core/bounce.h"
#include "tenant/fv0/core/events.h"
#include "tenant/fv0/queues/ah.h"
#include "tenant/fv0/queues/wr_ex.h"
#include "tenant/fv0/queues/xrc_qp.h"

enum qp_kind {
    QP_ORDINARY,
    QP_WITH_BUILDERS, /* It has the ibv_wr_* functions. */
    QP_GATE_CONTROL,  /* The gate's own. */
    QP_MANAGED,       /* The gate's own, and it waits for ENABLEs. */
};

static void attach_queue(struct soft_qp *qp, struct work_queue *queue, struct list *in_cq)
{
    queue->qp = &qp->verbs;
    spin_lock(&queue->cq->lock);
    list_append(in_cq, &queue->link);
    spin_unlock(&queue->cq->lock);
}

static int create_at_daemon(struct soft_qp *qp, enum qp_kind kind)
{
    struct soft_context *context = qp->context;
    struct ibv_qp *verbs = &qp->verbs;
    /* A datagram is dropped if the bounce buffer is full, so a UD QP needs the large buffer. */
    int error = verbs->qp_type == IBV_QPT_UD ? bounce_add_large(context) : 0;

    if (!error)
        error = arena_allocate(context, qp_memory_size(verbs->qp_type, &qp->capacity), &qp->block);
    if (error)
        return error;

    struct request request = {
        .type = REQUEST_CREATE_QP,
        .create_qp = {.memory = qp->block.location,
                      .capacity = qp->capacity,
                      .pd = verbs->pd->handle,
                      .send_cq = verbs->send_cq->handle,
                      .receive_cq = qp->receive.cq->verbs.handle,
                      .srq = verbs->srq ? verbs->srq->handle : NO_HANDLE,
                      .type = verbs->qp_type,
                      .is_managed = kind == QP_MANAGED,
                      .is_gate_internal = kind == QP_MANAGED || kind == QP_GATE_CONTROL},
    };
    struct reply reply;
    error = context_call(context, &request, &reply);
    if (error) {
        arena_free(context, &qp->block);
        return error;
    }

    struct qp_memory memory = qp_memory_at(qp->block.start, verbs->qp_type, &qp->capacity);
    verbs->handle = qp->handle = reply.handle;
    verbs->qp_num = reply.number;
    qp->page = memory.page;
    qp->send.ring = memory.send;
    qp->receive.ring = memory.receive;
    qp->slots = memory.slots;
    attach_queue(qp, &qp->send, &qp->send.cq->senders);
    attach_queue(qp, &qp->receive, &qp->receive.cq->receivers);
    staging_add_qp(context, reply.handle, &qp->failed_write);
    table_put(&context->qps, reply.handle, qp);
    return 0;
}

/* A WQE's first cache line has room for this much, so every QP is granted at least this much. */
static struct ibv_qp_cap round_up_capacity(struct ibv_qp_cap capacity)
{
    capacity.max_send_sge = max_u64(capacity.max_send_sge, 1);
    capacity.max_recv_sge = max_u64(capacity.max_recv_sge, 1);
    capacity.max_inline_data =
        max_u64(capacity.max_inline_data, CACHE_LINE - sizeof(struct send_wqe));
    return capacity;
}

static bool is_cq_of(const struct ibv_cq *cq, const struct ibv_context *context)
{
    return cq && cq->context == context;
}

static struct soft_qp *new_qp(struct ibv_pd *pd, const struct ibv_qp_init_attr *init,
                              const struct ibv_qp_cap *capacity)
{
    struct soft_qp *qp = calloc(1, sizeof(*qp));

    if (!qp)
        return NULL;
    qp->verbs = (struct ibv_qp){
        .context = pd->context,
        .qp_context = init->qp_context,
        .pd = pd,
        .send_cq = init->send_cq,
        .recv_cq = init->recv_cq,
        .srq = init->srq,
        .state = IBV_QPS_RESET,
        .qp_type = init->qp_type,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .cond = PTHREAD_COND_INITIALIZER,
    };
    qp->context = soft_context_of(pd->context);
    qp->capacity = round_up_capacity(*capacity);
    if (init->qp_type == IBV_QPT_RC || init->qp_type == IBV_QPT_UC)
        qp->plain_opcodes = transport_opcodes(init->qp_type) & TRANSFER_OPCODES;
    qp->forced_flags = init->sq_sig_all ? IBV_SEND_SIGNALED : 0;
    qp->send = (struct work_queue){.depth = capacity->max_send_wr, .cq = soft_cq_of(init->send_cq)};
    qp->receive =
        (struct work_queue){.depth = capacity->max_recv_wr, .cq = soft_cq_of(init->recv_cq)};
    if (init->qp_type == IBV_QPT_XRC_SEND)
        qp->verbs.recv_cq = NULL;
    return qp;
}

void qp_free(void *object)
{
    struct soft_qp *qp = object;

    free(qp->builder);
    free(qp);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *asked,
                                enum qp_kind kind)
{
    struct ibv_qp_init_attr init = *asked;
    struct ibv_qp_cap capacity = init.cap;
    bool only_sends = init.qp_type == IBV_QPT_XRC_SEND;

    /* An XRC send QP gets an empty receive queue, whatever the program has asked for. */
    if (only_sends) {
        init.recv_cq = init.send_cq;
        init.srq = NULL;
    }
    if (init.srq || only_sends)
        capacity.max_recv_wr = capacity.max_recv_sge = 0;
    if (!device_opcodes(init.qp_type))
        return null_with_errno(init.qp_type == IBV_QPT_XRC_RECV ? -EINVAL : -EOPNOTSUPP);
    if (!is_cq_of(init.send_cq, pd->context) || !is_cq_of(init.recv_cq, pd->context) ||
        (init.srq && init.srq->context != pd->context) ||
        !qp_capacity_is_valid(&capacity, soft_traits_of(pd->context)))
        return null_with_errno(-EINVAL);

    struct soft_qp *qp = new_qp(pd, &init, &capacity);
    if (!qp)
        return NULL;
    if (kind == QP_WITH_BUILDERS) {
        qp->builder = wr_builder_create(&qp->capacity);
        soft_wr_ex_install(&qp->extended);
    }

    process_lock();
    int error = kind == QP_WITH_BUILDERS && !qp->builder ? -ENOMEM : create_at_daemon(qp, kind);
    process_unlock();
    if (error) {
        qp_free(qp);
        return null_with_errno(error);
    }
    asked->cap = qp->capacity;
    return &qp->verbs;
}

struct ibv_qp *soft_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
    return create_qp(pd, init, QP_ORDINARY);
}

struct ibv_qp *soft_create_control_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init,
                                      bool is_managed)
{
    return create_qp(pd, init, is_managed ? QP_MANAGED : QP_GATE_CONTROL);
}

struct ibv_qp *soft_create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init)
{
    uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
                     IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    bool has_builders = init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

    if ((init->comp_mask & ~known) ||
        ((init->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) && init->create_flags))
        return null_with_errno(-EOPNOTSUPP);
    if (init->qp_type == IBV_QPT_XRC_RECV)
        return xrc_create_receive_qp(verbs, init);
    if (has_builders && (init->send_ops_flags & ~device_send_ops(init->qp_type)))
        return null_with_errno(-EOPNOTSUPP);
    if (!(init->comp_mask & IBV_QP_INIT_ATTR_PD) || !init->pd || init->pd->context != verbs)
        return null_with_errno(-EINVAL);

    /* struct ibv_qp_init_attr_ex begins with the members of struct ibv_qp_init_attr. */
    struct ibv_qp_init_attr plain;
    memcpy(&plain, init, sizeof(plain));

    struct ibv_qp *qp = create_qp(init->pd, &plain, has_builders ? QP_WITH_BUILDERS : QP_ORDINARY);
    init->cap = plain.cap;
    return qp;
}

struct ibv_qp_ex *soft_qp_to_qp_ex(struct ibv_qp *verbs)
{
    struct soft_qp *qp = soft_qp_of(verbs);

    return qp->builder ? &qp->extended : null_with_errno(-EOPNOTSUPP);
}

static void empty_queue(struct work_queue *queue, bool detach)
{
    spin_lock(&queue->cq->lock);
    cq_void_completions(queue->cq, soft_qp_of(queue->qp)->handle);
    queue->posted = queue->completed = 0;
    if (detach)
        list_remove(&queue->link);
    else
        memset(queue->ring.entries, 0, ring_size(&queue->ring));
    spin_unlock(&queue->cq->lock);
}

/*
 * Call once the engine has reset or destroyed the QP. Afterwards no staged write of the QP's lands,
 * and none of its completions is polled.
 */
static void discard_work(struct soft_qp *qp, bool detach)
{
    if (qp->verbs.qp_type == IBV_QPT_XRC_RECV)
        return;
    staging_drain(qp->context);
    empty_queue(&qp->send, detach);
    empty_queue(&qp->receive, detach);
    qp->has_inbound = false;
    qp->failed_write.happened = qp->failed_write.is_reported = false;
}

/* Sends a request whose reply holds the QP's attributes. */
static int exchange_attributes(struct soft_qp *qp, const struct request *request,
                               struct ibv_qp_attr *current)
{
    struct reply reply;
    int error = context_call(qp->context, request, &reply);

    if (!error) {
        *current = reply.qp;
        qp->verbs.state = reply.qp.qp_state;
    }
    return error;
}

int soft_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask)
{
    struct soft_qp *qp = soft_qp_of(verbs);
    struct request request = {
        .type = REQUEST_MODIFY_QP,
        .handle = verbs->handle,
        .modify_qp = {.attributes = *attributes,
                      .mask = mask,
                      .path_rate_mbps = mask & IBV_QP_AV ? ah_rate_mbps(&attributes->ah_attr) : 0},
    };
    struct ibv_qp_attr current;

    process_lock();
    int error = exchange_attributes(qp, &request, &current);
    if (!error && current.qp_state == IBV_QPS_RESET) {
        discard_work(qp, false);
        stopwatch_cancel(&qp->stopwatch);
    }
    process_unlock();
    return positive_errno(error);
}

/* The burst and packet sizes are hints, which the engine's token bucket does not use. */
int soft_modify_qp_rate_limit(struct ibv_qp *verbs, struct ibv_qp_rate_limit_attr *limit)
{
    if (limit->comp_mask)
        return positive_errno(-EINVAL);
    return soft_modify_qp(verbs, &(struct ibv_qp_attr){.rate_limit = limit->rate_limit},
                          IBV_QP_RATE_LIMIT);
}

static int change_groups(struct ibv_qp *verbs, enum request_type verb, const union ibv_gid *gid)
{
    struct soft_qp *qp = soft_qp_of(verbs);
    struct request request = {.type = verb, .handle = verbs->handle, .group = *gid};
    struct reply reply;

    process_lock();
    int error = context_call(qp->context, &request, &reply);
    if (!error)
        qp->group_count = reply.number;
    process_unlock();
    return error;
}

int soft_attach_mcast(struct ibv_qp *verbs, const union ibv_gid *gid, uint16_t lid)
{
    (void)lid; /* Ethernet has no LIDs. */
    return positive_errno(change_groups(verbs, REQUEST_ATTACH_GROUP, gid));
}

int soft_detach_mcast(struct ibv_qp *verbs, const union ibv_gid *gid, uint16_t lid)
{
    int error = change_groups(verbs, REQUEST_DETACH_GROUP, gid);

    (void)lid;
    /* On a disconnected context, the groups have gone with the daemon. */
    return error == -EIO ? 0 : positive_errno(error);
}

int soft_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask,
                  struct ibv_qp_init_attr *init)
{
    struct soft_qp *qp = soft_qp_of(verbs);
    struct request request = {.type = REQUEST_QUERY_QP, .handle = verbs->handle};

    (void)mask; /* The mask is a minimum, and every attribute is returned. */
    process_lock();
    int error = exchange_attributes(qp, &request, attributes);
    process_unlock();
    if (error)
        return positive_errno(error);
    *init = (struct ibv_qp_init_attr){
        .qp_context = verbs->qp_context,
        .send_cq = verbs->send_cq,
        .recv_cq = verbs->recv_cq,
        .srq = verbs->srq,
        .cap = qp->capacity,
        .qp_type = verbs->qp_type,
        .sq_sig_all = qp->forced_flags != 0,
    };
    return 0;
}

int soft_destroy_qp(struct ibv_qp *verbs)
{
    struct soft_qp *qp = soft_qp_of(verbs);
    struct soft_context *context = qp->context;

    process_lock();
    int error = qp->group_count && !context->is_disconnected
                    ? -EBUSY
                    : context_destroy_object(context, REQUEST_DESTROY_QP, verbs->handle);
    if (!error) {
        discard_work(qp, true);
        events_remove_object(context, &context->qps, verbs->handle, NULL);
    }
    if (!error && verbs->qp_type != IBV_QPT_XRC_RECV) {
        staging_remove_qp(context, verbs->handle);
        arena_free(context, &qp->block);
    }
    process_unlock();
    if (error)
        return positive_errno(error);

    events_await_acks(&verbs->mutex, &verbs->cond, &verbs->events_completed, qp->async_events);
    qp_free(qp);
    return 0;
}

void soft_overrun_cq(struct ibv_qp *verbs, struct ibv_cq *cq)
{
    struct soft_qp *qp = soft_qp_of(verbs);
    struct request request = {
        .type = REQUEST_OVERRUN_CQ, .handle = qp->handle, .overrun_cq = soft_cq_of(cq)->handle};
    struct reply reply;

    context_lock_and_call(qp->context, &request, &reply);
}
