#include "tenant/wrapper/open.h"

#include <fcntl.h>
#include <stdlib.h>

#include "tenant/common/errors.h"
#include "tenant/common/process.h"
#include "tenant/wrapper/accounting.h"
#include "tenant/wrapper/ah.h"
#include "tenant/wrapper/bypass.h"
#include "tenant/wrapper/gate_ops.h"
#include "tenant/wrapper/poll.h"
#include "tenant/wrapper/progress_thread.h"
#include "tenant/wrapper/qp.h"

#define MAX_DESCRIPTORS (1 << 20)

/* Keeps two threads that first see a context at the same time from both attaching the gate. */
static pthread_mutex_t attach_lock = PTHREAD_MUTEX_INITIALIZER;

static void patch(struct gated_context *context)
{
    struct ibv_context_ops *ops = &context->provider.verbs->ops;
    struct verbs_context *extended = verbs_get_ctx(context->provider.verbs);

    ops->post_send = gated_post_send;
    ops->poll_cq = gated_poll_cq;
    ops->req_notify_cq = gated_req_notify_cq;
    if (ops->bind_mw)
        ops->bind_mw = gated_bind_mw;
    if (context->provider.create_qp_ex)
        extended->create_qp_ex = gated_create_qp_ex;
    if (context->provider.create_cq_ex)
        extended->create_cq_ex = gated_create_cq_ex;
    if (context->provider.traits.is_run_by_daemon)
        return;
    if (context->provider.query_device_ex)
        extended->query_device_ex = accounting_query_device_ex;
    if (context->provider.alloc_null_mr)
        extended->alloc_null_mr = accounting_alloc_null_mr;
    if (context->provider.reg_dm_mr)
        extended->reg_dm_mr = accounting_reg_dm_mr;
}

static int create_resources(struct gated_context *context)
{
    struct ibv_context *verbs = context->provider.verbs;

    context->port_count = min_u64(context->provider.port_count, GATED_MAX_PORTS);
    if (table_init(&context->qps, GATED_HANDLES) || table_init(&context->cqs, GATED_HANDLES))
        return -ENOMEM;
    context->pd = PROVIDER(verbs, alloc_pd)(verbs);
    context->channel = context->pd ? PROVIDER(verbs, create_comp_channel)(verbs) : NULL;
    if (!context->channel || fcntl(context->channel->fd, F_SETFL, O_NONBLOCK))
        return -errno;

    int error = thread_gate_add(context);
    if (error)
        return error;
    if (!context->provider.traits.is_run_by_daemon && context->port_count &&
        daemon_link_charge(&context->gates[0]->ports[0],
                           (int64_t[QUOTA_COUNT]){[QUOTA_CONTEXTS] = 1}))
        return -EDQUOT;
    return progress_thread_start(context);
}

static void free_context(struct gated_context *context)
{
    for (uint32_t handle = 0; handle < context->qps.limit; handle++) {
        struct gated_qp *qp = table_get(&context->qps, handle);

        if (qp)
            gated_qp_free(qp);
    }
    gated_destroy_waiting_ahs(context);
    list_for_each (cq, &context->all_cqs, struct gated_cq, link)
        gated_cq_free(cq);
    for (uint32_t i = 0; i < context->gate_count; i++)
        thread_gate_free(context->gates[i]);
    if (context->channel)
        PROVIDER(context->provider.verbs, destroy_comp_channel)(context->channel);
    if (context->pd)
        PROVIDER(context->provider.verbs, dealloc_pd)(context->pd);
    object_set_clear(&context->charged_objects);
    table_destroy(&context->cqs);
    table_destroy(&context->qps);
    free(context);
}

static int prepare_process(const struct ibv_context *verbs, struct reason *reason)
{
    process_lock();
    int error = process_read_settings(reason);
    if (!error && !gated_contexts.slots)
        error = table_init(&gated_contexts, MAX_DESCRIPTORS);
    process_unlock();
    return error || (uint32_t)verbs->async_fd < MAX_DESCRIPTORS ? error : -EMFILE;
}

static int attach(struct ibv_context *verbs, struct reason *reason)
{
    int error = prepare_process(verbs, reason);

    if (error)
        return error;

    struct gated_context *context = malloc(sizeof(*context));
    if (!context)
        return -ENOMEM;
    *context = (struct gated_context){
        .gate_ops = &gated_gate_ops,
        .progress.wake_fd = -1,
        .control = PTHREAD_MUTEX_INITIALIZER,
    };
    list_init(&context->all_cqs);
    list_init(&context->waiting_ahs);
    error = provider_init(&context->provider, verbs);
    if (!error)
        error = create_resources(context);
    if (error) {
        progress_thread_stop(&context->progress);
        free_context(context);
        return error;
    }
    table_put(&gated_contexts, verbs->async_fd, context);
    patch(context);
    return 0;
}

/*
 * A real device on which the gate cannot work is used without the gate. A quota, a wrong setting,
 * require-gate, and a failure on a software device refuse the device to the program.
 */
static int attach_if_needed(struct ibv_context *verbs)
{
    static bool has_warned;
    struct reason reason = {0};
    int error = 0;

    if (gated_context_of(verbs) || !provider_needs_gate(verbs))
        return 0;
    pthread_mutex_lock(&attach_lock);
    if (!gated_context_of(verbs))
        error = attach(verbs, &reason);

    bool is_refused = error && (error == -EDQUOT || *reason.text || soft_owns(verbs->device) ||
                                bypass_is_forbidden());
    if (is_refused)
        log_line("cannot put the gate before %s: %s", verbs->device->name,
                 *reason.text ? reason.text : strerror(-error));
    else if (error && !has_warned)
        log_line("%s is not isolated, because the gate cannot work on that device: %s",
                 verbs->device->name, strerror(-error));
    has_warned |= error && !is_refused;
    pthread_mutex_unlock(&attach_lock);
    return !is_refused ? 0 : error == -EDQUOT ? -ENOMEM : error;
}

struct ibv_context *gated_attach_or_close(struct ibv_context *verbs)
{
    int error = verbs ? attach_if_needed(verbs) : 0;

    if (!error)
        return verbs;
    PROVIDER(verbs, close_device)(verbs);
    return null_with_errno(error);
}

struct ibv_context *gated_open_device(struct ibv_device *device)
{
    return gated_attach_or_close(provider_open_device(device));
}

/*
 * A vendor's library can open a device without ibv_open_device(). Every QP needs a PD, so this verb
 * is a second place to attach the gate in time.
 */
struct ibv_pd *gated_alloc_pd(struct ibv_context *context)
{
    /* A provider may allocate a PD for itself while it is still initializing the context. */
    bool is_initialized = context->async_fd >= 0 && context->ops.post_send;

    if (is_initialized && !gated_context_of(context) && !soft_owns(context->device)) {
        int error = attach_if_needed(context);
        if (error)
            return null_with_errno(error);
    }
    return CHARGED(context, QUOTA_PDS, 0, PROVIDER(context, alloc_pd)(context));
}

static void drain_qps(struct gated_context *context)
{
    pthread_mutex_lock(&context->control);
    for (uint32_t handle = 0; thread_gates_have_work(context) && handle < context->qps.limit;
         handle++) {
        struct gated_qp *qp = table_get(&context->qps, handle);

        if (qp)
            gated_qp_drain(qp);
    }
    pthread_mutex_unlock(&context->control);
}

int gated_close_device(struct ibv_context *verbs)
{
    struct gated_context *context = gated_context_of(verbs);

    if (context) {
        drain_qps(context);
        progress_thread_stop(&context->progress);
        pthread_mutex_lock(&attach_lock);
        table_remove(&gated_contexts, verbs->async_fd);
        pthread_mutex_unlock(&attach_lock);
        verbs->ops = context->provider.ops;
        free_context(context);
    }
    return PROVIDER(verbs, close_device)(verbs);
}

/*
 * A program may post and then exit, so held requests are drained at exit. A context whose locks
 * stay held is skipped: exit() may have been called from a signal handler that interrupted the
 * holder.
 */
__attribute__((destructor)) static void drain_at_exit(void)
{
    for (uint32_t fd = 0; fd < gated_contexts.limit; fd++) {
        struct gated_context *context = table_get(&gated_contexts, fd);
        uint64_t deadline_ns = clock_now_ns() + 10 * MILLISECOND;

        if (!context || !thread_gates_have_work(context) ||
            pthread_mutex_trylock(&context->control))
            continue;
        pthread_mutex_unlock(&context->control);
        for (uint32_t i = 0; i < context->gate_count; i++) {
            while (context->gates[i]->lock.held && clock_now_ns() < deadline_ns)
                sched_yield();
        }
        if (clock_now_ns() < deadline_ns)
            drain_qps(context);
    }
}

void gated_after_fork(void)
{
    attach_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (uint32_t fd = 0; fd < gated_contexts.limit; fd++) {
        struct gated_context *context = table_get(&gated_contexts, fd);

        if (!context)
            continue;
        /* A thread of the parent may have held either lock. */
        context->cqs_lock = (struct spinlock){0};
        context->control = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
        progress_thread_close(&context->progress);
        for (uint32_t i = 0; i < context->gate_count; i++)
            thread_gate_after_fork(context->gates[i]);
    }
}
