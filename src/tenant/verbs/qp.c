#include "tenant/verbs/qp.h"

#include <stdlib.h>

#include "tenant/verbs/events.h"
#include "tenant/verbs/process.h"
#include "tenant/verbs/soft.h"

static void attach_queue(struct soft_qp *qp, struct work_queue *queue, struct list *in_cq)
{
    queue->qp = qp;
    spin_lock(&queue->cq->lock);
    list_append(in_cq, &queue->link);
    spin_unlock(&queue->cq->lock);
}

static int create_at_daemon(struct soft_qp *qp, bool is_managed)
{
    struct soft_context *context = qp->context;
    struct ibv_qp *verbs = &qp->verbs;
    int error = arena_allocate(context, qp_memory_size(&qp->capacity), &qp->block);

    if (error)
        return error;

    struct request request = {
        .type = REQUEST_CREATE_QP,
        .create_qp = {.memory = qp->block.location,
                      .capacity = qp->capacity,
                      .pd = verbs->pd->handle,
                      .send_cq = verbs->send_cq->handle,
                      .receive_cq = verbs->recv_cq->handle,
                      .is_managed = is_managed},
    };
    struct reply reply;
    error = context_call(context, &request, &reply);
    if (error) {
        arena_free(context, &qp->block);
        return error;
    }

    struct qp_memory memory = qp_memory_at(qp->block.start, &qp->capacity);
    verbs->handle = reply.handle;
    verbs->qp_num = reply.number;
    qp->page = memory.page;
    qp->send.ring = memory.send;
    qp->receive.ring = memory.receive;
    attach_queue(qp, &qp->send, &qp->send.cq->senders);
    attach_queue(qp, &qp->receive, &qp->receive.cq->receivers);
    table_put(&context->qps, reply.handle, qp);
    return 0;
}

/* A send WQE's first cache line has room for this much, so every QP gets it. */
static struct ibv_qp_cap grant(struct ibv_qp_cap capacity)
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

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init, bool is_managed)
{
    if (init->qp_type != IBV_QPT_RC || init->srq)
        return null_with_errno(-EOPNOTSUPP);
    if (!is_cq_of(init->send_cq, pd->context) || !is_cq_of(init->recv_cq, pd->context) ||
        !qp_capacity_is_valid(&init->cap))
        return null_with_errno(-EINVAL);

    struct soft_qp *qp = malloc(sizeof(*qp));
    if (!qp)
        return NULL;
    *qp = (struct soft_qp){
        .verbs = {.context = pd->context,
                  .qp_context = init->qp_context,
                  .pd = pd,
                  .send_cq = init->send_cq,
                  .recv_cq = init->recv_cq,
                  .state = IBV_QPS_RESET,
                  .qp_type = init->qp_type,
                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                  .cond = PTHREAD_COND_INITIALIZER},
        .context = soft_context_of(pd->context),
        .capacity = grant(init->cap),
        .forced_flags = init->sq_sig_all ? IBV_SEND_SIGNALED : 0,
        .send = {.depth = init->cap.max_send_wr, .cq = soft_cq_of(init->send_cq)},
        .receive = {.depth = init->cap.max_recv_wr, .cq = soft_cq_of(init->recv_cq)},
    };

    process_lock();
    int error = create_at_daemon(qp, is_managed);
    process_unlock();
    if (error) {
        free(qp);
        return null_with_errno(error);
    }
    init->cap = qp->capacity;
    return &qp->verbs;
}

struct ibv_qp *soft_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
    return create_qp(pd, init, false);
}

struct ibv_qp *soft_create_managed_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
    return create_qp(pd, init, true);
}

static void empty_queue(struct work_queue *queue, bool detach)
{
    spin_lock(&queue->cq->lock);
    cq_void_completions(queue->cq, queue->qp->verbs.handle);
    queue->posted = queue->completed = 0;
    if (detach)
        list_remove(&queue->link);
    else
        memset(queue->ring.entries, 0, ring_size(&queue->ring));
    spin_unlock(&queue->cq->lock);
}

/* The engine has let go of the QP. No copy for it may land later, and no completion come. */
static void discard_work(struct soft_qp *qp, bool detach)
{
    copier_catch_up(qp->context);
    empty_queue(&qp->send, detach);
    empty_queue(&qp->receive, detach);
    qp->lost_write.happened = qp->lost_write.is_told = false;
}

static int exchange_attributes(struct soft_qp *qp, const struct request *request,
                               struct ibv_qp_attr *now)
{
    struct reply reply;
    int error = context_call(qp->context, request, &reply);

    if (!error) {
        *now = reply.qp;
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
        .modify_qp = {.attributes = *attributes, .mask = mask},
    };
    struct ibv_qp_attr now;

    process_lock();
    int error = exchange_attributes(qp, &request, &now);
    if (!error && now.qp_state == IBV_QPS_RESET)
        discard_work(qp, false);
    process_unlock();
    return positive_errno(error);
}

int soft_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask,
                  struct ibv_qp_init_attr *init)
{
    struct soft_qp *qp = soft_qp_of(verbs);
    struct request request = {.type = REQUEST_QUERY_QP, .handle = verbs->handle};

    (void)mask; /* It names the least that is wanted. */
    process_lock();
    int error = exchange_attributes(qp, &request, attributes);
    process_unlock();
    *init = (struct ibv_qp_init_attr){
        .qp_context = verbs->qp_context,
        .send_cq = verbs->send_cq,
        .recv_cq = verbs->recv_cq,
        .cap = qp->capacity,
        .qp_type = verbs->qp_type,
        .sq_sig_all = qp->forced_flags != 0,
    };
    return positive_errno(error);
}

int soft_destroy_qp(struct ibv_qp *verbs)
{
    struct soft_qp *qp = soft_qp_of(verbs);
    struct soft_context *context = qp->context;

    process_lock();
    int error = context_destroy_object(context, REQUEST_DESTROY_QP, verbs->handle);
    if (!error) {
        discard_work(qp, true);
        events_retire(context, &context->qps, verbs->handle, NULL);
        arena_free(context, &qp->block);
    }
    process_unlock();
    if (error)
        return positive_errno(error);

    events_await_acks(&verbs->mutex, &verbs->cond, &verbs->events_completed, qp->async_events);
    free(qp);
    return 0;
}
