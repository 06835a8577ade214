/*
 * A thread of --storm, which loads the control path and moves no data. It creates its objects, and
 * then keeps replacing the oldest. With `doorbell` it keeps posting empty lists instead, and with
 * `status` it keeps its contexts open and reads the daemon's status.
 */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench/load/worker.h"
#include "ipc/client.h"

#define DEPTH 64

/* One object of the storm. The members that its kind of storm does not create stay NULL. */
struct storm_object {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
};

struct storm {
    const struct plan *plan;
    struct adapter *adapter;
    struct storm_object common; /* The PD and the CQ that all of the thread's objects use. */
    uint8_t *bytes;
    uint64_t mr_bytes;
    int daemon_socket; /* Negative unless the storm reads the status. */
    struct reason *reason;
};

static int destroy(struct storm_object *object, struct reason *reason)
{
    if ((object->mr && (errno = ibv_dereg_mr(object->mr))) ||
        (object->qp && (errno = ibv_destroy_qp(object->qp))) ||
        (object->cq && (errno = ibv_destroy_cq(object->cq))) ||
        (object->pd && (errno = ibv_dealloc_pd(object->pd))) ||
        (object->context && ibv_close_device(object->context)))
        return adapter_error("destroying an object", reason);
    *object = (struct storm_object){0};
    return 0;
}

/* A doorbell storm's QPs are in the error state, in which even an empty list rings the doorbell. */
static int make_qp(const struct storm *storm, struct storm_object *object)
{
    struct ibv_qp_init_attr init = {.send_cq = storm->common.cq,
                                    .recv_cq = storm->common.cq,
                                    .cap = {DEPTH, DEPTH, 1, 1, 0},
                                    .qp_type = IBV_QPT_RC};
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT,
                                     .port_num = storm->adapter->port_number};

    if (!(object->qp = ibv_create_qp(storm->common.pd, &init)))
        return adapter_error("ibv_create_qp", storm->reason);
    errno = ibv_modify_qp(object->qp, &attributes,
                          IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    attributes.qp_state = IBV_QPS_ERR;
    if (errno || (storm->plan->storm == STORM_DOORBELL &&
                  (errno = ibv_modify_qp(object->qp, &attributes, IBV_QP_STATE))))
        return adapter_error("ibv_modify_qp", storm->reason);
    return 0;
}

static int make(const struct storm *storm, struct storm_object *object, uint64_t index)
{
    struct ibv_context *context = storm->adapter->context;
    uint64_t kind = storm->plan->storm;

    if ((kind == STORM_CONTEXT || kind == STORM_STATUS) &&
        !(object->context = ibv_open_device(context->device)))
        return adapter_error("ibv_open_device", storm->reason);
    if ((kind == STORM_PD || storm->plan->has_pd_per_mr) && !(object->pd = ibv_alloc_pd(context)))
        return adapter_error("ibv_alloc_pd", storm->reason);
    if (kind == STORM_CQ && !(object->cq = ibv_create_cq(context, DEPTH, NULL, NULL, 0)))
        return adapter_error("ibv_create_cq", storm->reason);
    if (kind == STORM_MR &&
        !(object->mr = ibv_reg_mr(object->pd ? object->pd : storm->common.pd,
                                  storm->bytes + index * storm->mr_bytes, storm->mr_bytes,
                                  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)))
        return adapter_error("ibv_reg_mr", storm->reason);
    return kind == STORM_QP || kind == STORM_DOORBELL ? make_qp(storm, object) : 0;
}

static int read_status(const struct storm *storm)
{
    struct status status;
    int error = client_read_status(storm->daemon_socket, &status, storm->reason);

    if (!error)
        status_free(&status);
    return error;
}

static int step(const struct storm *storm, struct storm_object *object, uint64_t index)
{
    struct ibv_send_wr *bad_send_wr;
    struct ibv_recv_wr *bad_receive_wr;

    if (storm->plan->storm == STORM_STATUS && object->context)
        return read_status(storm);
    if (storm->plan->storm != STORM_DOORBELL || !object->qp)
        return destroy(object, storm->reason) ? -EIO : make(storm, object, index);
    /* The results are ignored, because a device may refuse an empty list. */
    ibv_post_send(object->qp, NULL, &bad_send_wr);
    ibv_post_recv(object->qp, NULL, &bad_receive_wr);
    return 0;
}

static int prepare(struct storm *storm)
{
    struct ibv_context *context = storm->adapter->context;

    if (!(storm->common.pd = ibv_alloc_pd(context)) ||
        !(storm->common.cq = ibv_create_cq(context, DEPTH, NULL, NULL, 0)))
        return adapter_error("making a PD and a CQ", storm->reason);
    if (storm->plan->storm == STORM_MR &&
        !(storm->bytes = load_endpoint_allocate(storm->plan, storm->plan->objects * storm->mr_bytes,
                                                storm->reason)))
        return -ENOMEM;
    if (storm->plan->storm == STORM_STATUS &&
        (storm->daemon_socket = client_connect(storm->reason)) < 0)
        return storm->daemon_socket;
    return 0;
}

int storm_run(struct worker_thread *thread)
{
    const struct plan *plan = thread->worker->plan;
    struct storm storm = {plan, &thread->worker->endpoint.adapter,
                          .mr_bytes = plan_geometry(plan).mr_bytes, .daemon_socket = -1,
                          .reason = &thread->reason};
    struct storm_object *objects = calloc(plan->objects, sizeof(*objects));
    struct load_stats *stats = thread->stats;
    double period_ns = worker_thread_period_ns(thread, 1);

    if (!objects)
        return reason_set(&thread->reason, -ENOMEM, "out of memory");

    int error = prepare(&storm);
    for (uint64_t start_ns = clock_now_ns(), now_ns = start_ns;
         !error && worker_thread_is_running(thread) &&
         (!plan->count || stats->requests < plan->count);) {
        uint64_t due_ns =
            period_ns ? start_ns + (uint64_t)((double)stats->requests * period_ns) : now_ns;
        uint64_t index = stats->requests % plan->objects;
        bool is_due = due_ns <= now_ns;

        stats->posted_requests += is_due;
        error = is_due ? step(&storm, &objects[index], index) : worker_thread_wait(thread, due_ns);
        now_ns = clock_now_ns();
        if (is_due && !error) {
            stats->requests++;
            histogram_record(&stats->latencies_ns, now_ns - due_ns);
        }
    }
    if (storm.daemon_socket >= 0)
        close(storm.daemon_socket);
    free(objects);
    return error;
}
