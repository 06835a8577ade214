#include "tenant/wrapper/qp.h"

#include <stdlib.h>

#include "abi/transport.h"
#include "tenant/common/bind_mw.h"
#include "tenant/common/errors.h"
#include "tenant/common/wr_builder.h"
#include "tenant/wrapper/accounting.h"
#include "tenant/wrapper/ah.h"
#include "tenant/wrapper/bypass.h"
#include "tenant/wrapper/placement.h"
#include "tenant/wrapper/wr_ex.h"

/* How long gated_qp_drain() waits. */
#define DRAIN_NS (50 * MILLISECOND)
/* Bounds on the extra depth of a pinned send queue. On mlx5 an entry takes 256 bytes or more. */
#define MIN_PINNED_EXTRA 64
#define MAX_PINNED_EXTRA 256

/* struct ibv_qp_init_attr_ex begins with the members of struct ibv_qp_init_attr. */
static struct ibv_qp *create_plain(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init,
                                   void *unused)
{
    (void)verbs, (void)unused;
    return provider_create_qp(init->pd, (struct ibv_qp_init_attr *)init);
}

static struct ibv_qp *create_extended(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init,
                                      void *unused)
{
    (void)unused;
    return gated_context_of(verbs)->provider.create_qp_ex(verbs, init);
}

/* The CQ that the QP's `send_cq` names outside the verbs that modify or destroy the QP. */
static struct ibv_cq *shown_send_cq(const struct gated_qp *qp)
{
    return qp->context->provider.traits.reads_send_cq ? qp->cq->gate.device : qp->cq->verbs;
}

/*
 * The depth to report to the program. A device that rounded the deeper queue up would have rounded
 * the program's own depth up too, and programs rely on that.
 */
static uint32_t granted_depth(uint32_t asked, uint32_t deeper, uint32_t granted_deeper)
{
    return granted_deeper > deeper ? min_u64(round_up_power_of_two(asked), granted_deeper) : asked;
}

/* Creates the provider's QP, with extra depth if the provider allows it, and fills in `setup`. */
static int create_deeper(struct gated_qp *qp, const struct ibv_qp_init_attr_ex *init,
                         struct qp_creator creator, struct gate_qp_setup *setup)
{
    struct gated_context *context = qp->context;
    uint32_t depth = init->cap.max_send_wr;
    uint32_t deeper = context->provider.traits.pins_queues
                          ? depth + clamp_u64(depth, MIN_PINNED_EXTRA, MAX_PINNED_EXTRA)
                          : gate_device_depth(depth, context->gates[0]->preemption.control);
    uint32_t tries[] = {min_u64(deeper, context->provider.max_qp_wr), depth};

    for (size_t i = 0; i < ARRAY_SIZE(tries); i++) {
        struct ibv_qp_init_attr_ex asked = *init;

        asked.send_cq = qp->cq->gate.device;
        asked.sq_sig_all = 0;
        asked.cap.max_send_wr = tries[i];

        struct ibv_qp *verbs = creator.create(context->provider.verbs, &asked, creator.argument);
        if (!verbs)
            continue;
        *setup = (struct gate_qp_setup){
            .device = verbs,
            .number = verbs->qp_num,
            .cq = &qp->cq->gate,
            .type = init->qp_type,
            .capacity = asked.cap,
            .device_depth = asked.cap.max_send_wr,
            .max_message_bytes = context->provider.max_message_bytes,
            .signals_all = init->sq_sig_all,
        };
        setup->capacity.max_send_wr = granted_depth(depth, tries[i], asked.cap.max_send_wr);
        return 0;
    }
    return -errno;
}

static int add_to_gate(struct gated_qp *qp, const struct gate_qp_setup *setup, bool has_builders)
{
    qp->handle = setup->device->handle;
    if (qp->handle >= GATED_HANDLES)
        return -ENOMEM;
    if (has_builders && !(qp->builder = wr_builder_create(&setup->capacity)))
        return -ENOMEM;

    int error = gate_qp_init(&qp->gate, &gated_cq_lock(qp->cq)->gate, setup);
    gated_cq_unlock(qp->cq);
    if (error)
        return error;
    list_append(&qp->cq->senders, &qp->sender_link);
    table_put(&qp->context->qps, qp->handle, qp);
    setup->device->send_cq = shown_send_cq(qp);
    if (has_builders)
        gated_wr_ex_install((struct ibv_qp_ex *)setup->device);
    return 0;
}

/* Hold `context->control`. */
static int create(struct gated_qp *qp, struct ibv_qp_init_attr_ex *init, struct qp_creator creator)
{
    struct gate_qp_setup setup = {0};
    int error = gated_cq_prepare_for_sender(qp->cq, init->recv_cq);

    if (error)
        return error;
    error = create_deeper(qp, init, creator, &setup);
    if (setup.device) {
        error = add_to_gate(qp, &setup, init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS);
        if (error)
            PROVIDER(qp->context->provider.verbs, destroy_qp)(setup.device);
    }
    if (!error)
        init->cap = setup.capacity;
    return error;
}

/* A CQ whose public handle has been overwritten is left for the provider to refuse. */
static bool can_be_gated(struct gated_context *context, const struct ibv_qp_init_attr_ex *init)
{
    return init->send_cq && init->send_cq->context == context->provider.verbs &&
           init->send_cq->handle == provider_cq_handle(&context->provider, init->send_cq) &&
           gated_cq_in(context, init->send_cq) &&
           !gated_cq_in(context, init->send_cq)->is_read_directly &&
           transport_opcodes(init->qp_type) && init->cap.max_send_wr &&
           init->cap.max_send_wr <= context->provider.max_qp_wr &&
           !(init->comp_mask & (IBV_QP_INIT_ATTR_MAX_TSO_HEADER | IBV_QP_INIT_ATTR_RX_HASH)) &&
           !((init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
             (init->send_ops_flags & ~(uint64_t)WR_BUILDER_OPERATIONS));
}

static struct ibv_qp *create_gated(struct gated_context *context, struct ibv_qp_init_attr_ex *init,
                                   struct qp_creator creator)
{
    struct gated_qp *qp = calloc(1, sizeof(*qp));

    if (!qp)
        return NULL;
    qp->context = context;
    qp->cq = gated_cq_in(context, init->send_cq);
    pthread_mutex_lock(&context->control);
    int error = create(qp, init, creator);
    pthread_mutex_unlock(&context->control);
    if (!error && qp->gate.setup.device)
        return qp->gate.setup.device;
    free(qp->builder);
    free(qp);
    return null_with_errno(error);
}

/* The provider goes first, so that wrong arguments get the provider's own error. */
static struct ibv_qp *create_ungated(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init,
                                     struct qp_creator creator)
{
    struct ibv_qp *qp = creator.create(verbs, init, creator.argument);

    if (!qp || !init->cap.max_send_wr || !bypass_is_forbidden())
        return qp;
    PROVIDER(verbs, destroy_qp)(qp);
    return bypass_refuse(verbs->device, "this kind of QP");
}

/* A real device that cannot give the gate what it needs may still be able to create the QP alone.
 */
static struct ibv_qp *create_gated_or_not(struct gated_context *context,
                                          struct ibv_qp_init_attr_ex *init,
                                          struct qp_creator creator)
{
    if (!creator.has_own_operations && can_be_gated(context, init) &&
        !bypass_is_needed(context->provider.verbs->device)) {
        struct ibv_qp *verbs = create_gated(context, init, creator);

        if (verbs || context->provider.traits.is_run_by_daemon)
            return verbs;
    }
    return create_ungated(context->provider.verbs, init, creator);
}

struct ibv_qp *gated_create_qp_by(struct qp_creator creator, struct ibv_context *verbs,
                                  struct ibv_qp_init_attr_ex *init)
{
    struct ibv_qp_init_attr_ex asked = *init;

    asked.send_cq = gated_cq_resolve(init->send_cq);
    asked.recv_cq = gated_cq_resolve(init->recv_cq);

    struct ibv_qp *qp =
        CHARGED(verbs, QUOTA_QPS, 0, create_gated_or_not(gated_context_of(verbs), &asked, creator));
    init->cap = asked.cap;
    return qp;
}

struct ibv_qp *gated_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
    struct ibv_qp_init_attr_ex extended = {0};

    if (!gated_context_of(pd->context))
        return PROVIDER(pd->context, create_qp)(pd, init);
    memcpy(&extended, init, sizeof(*init));
    extended.comp_mask = IBV_QP_INIT_ATTR_PD;
    extended.pd = pd;

    struct ibv_qp *verbs =
        gated_create_qp_by((struct qp_creator){.create = create_plain}, pd->context, &extended);
    init->cap = extended.cap;
    return verbs;
}

struct ibv_qp *gated_create_qp_ex(struct ibv_context *verbs, struct ibv_qp_init_attr_ex *init)
{
    return provider_is_creating_qp()
               ? create_extended(verbs, init, NULL)
               : gated_create_qp_by((struct qp_creator){.create = create_extended}, verbs, init);
}

void gated_qp_drain(struct gated_qp *qp)
{
    struct thread_gate *gate = gated_cq_lock(qp->cq);

    thread_gate_begin_call(gate);

    uint64_t now_ns = clock_now_ns(), deadline_ns = now_ns + DRAIN_NS;
    bool is_unfinished = gate_qp_flush(&qp->gate, now_ns);

    while (is_unfinished && now_ns < deadline_ns) {
        thread_gate_end_call(gate);
        sched_yield();
        gate = gated_cq_lock(qp->cq);
        thread_gate_begin_call(gate);
        now_ns = clock_now_ns();
        gate_reap(&gate->gate, &qp->cq->gate, now_ns);
        gate_qp_flush(&qp->gate, now_ns);
        is_unfinished = qp->gate.is_busy && !qp->gate.is_overdue;
    }
    thread_gate_end_call(gate);
}

/*
 * Brackets a verb that may reset or destroy the QP. The provider then purges the QP's entries from
 * `send_cq`, so that must point to the hidden CQ meanwhile. The gate posts nothing to the QP in
 * between.
 */
static void expose_hidden_cq(struct gated_qp *qp, bool is_exposed)
{
    gated_cq_lock(qp->cq);
    gate_qp_suspend(&qp->gate, is_exposed);
    qp->gate.setup.device->send_cq = is_exposed ? qp->cq->gate.device : shown_send_cq(qp);
    gated_cq_unlock(qp->cq);
}

/* Updates the gate after a successful ibv_modify_qp(). */
static void track_modification(struct gated_qp *qp, const struct ibv_qp_attr *attributes, int mask)
{
    struct gate_qp *gate = &qp->gate;
    uint32_t port_index = attributes->port_num - 1U;
    struct daemon_link *links = gated_cq_lock(qp->cq)->ports;

    if ((mask & IBV_QP_PORT) && !gate->is_ready && !gate->is_busy)
        gate_qp_set_port(gate,
                         port_index < qp->context->port_count ? &links[port_index].gate : NULL);
    if ((mask & IBV_QP_AV) && attributes->ah_attr.is_global && gate->port)
        gid_filter_add(&gate->port->page->peers, &attributes->ah_attr.grh.dgid);
    if ((mask & IBV_QP_STATE) && attributes->qp_state == IBV_QPS_RESET)
        gate_qp_reset(gate, clock_now_ns());
    else if (mask & IBV_QP_STATE)
        gate->is_ready = attributes->qp_state == IBV_QPS_RTS && gate->port;
    if (mask & IBV_QP_STATE)
        qp->awaits_rts =
            attributes->qp_state == IBV_QPS_INIT || attributes->qp_state == IBV_QPS_RTR;
    gated_cq_unlock(qp->cq);
}

/*
 * A provider may reinstall its own ibv_wr_* functions here, which would bypass the gate. If the QP
 * may already be sending, other threads are kept from building a batch until ours are back.
 */
static int modify_at_device(struct gated_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    struct ibv_qp *verbs = qp->gate.setup.device;
    bool blocks_posters = qp->builder && qp->context->provider.traits.reinstalls_wr_ops &&
                          (mask & IBV_QP_STATE) && attributes->qp_state == IBV_QPS_RTS &&
                          verbs->state != IBV_QPS_RTR;

    if (blocks_posters)
        spin_lock(&qp->builder->lock);

    int error = PROVIDER(verbs->context, modify_qp)(verbs, attributes, mask);
    if (qp->builder)
        gated_wr_ex_install((struct ibv_qp_ex *)verbs);
    if (blocks_posters)
        spin_unlock(&qp->builder->lock);
    return error;
}

/* A QP that has no send queue needs no gate. */
static int modify_ungated(struct gated_context *context, struct ibv_qp *verbs,
                          struct ibv_qp_attr *attributes, int mask)
{
    int error = PROVIDER(verbs->context, modify_qp)(verbs, attributes, mask);
    struct ibv_qp_init_attr init;

    if (!error && context && !context->has_ungated_qp && (mask & IBV_QP_STATE) &&
        attributes->qp_state == IBV_QPS_INIT &&
        PROVIDER(verbs->context, query_qp)(verbs, &(struct ibv_qp_attr){0}, IBV_QP_CAP, &init) ==
            0 &&
        init.cap.max_send_wr)
        gated_note_ungated_qp(context);
    return error;
}

static int modify(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask)
{
    struct gated_context *context = gated_context_of(verbs->context);
    struct gated_qp *qp = gated_qp_in(context, verbs);

    if (!qp)
        return modify_ungated(context, verbs, attributes, mask);
    if ((mask & IBV_QP_STATE) && attributes->qp_state != IBV_QPS_RTS)
        gated_qp_drain(qp);

    pthread_mutex_lock(&context->control);
    expose_hidden_cq(qp, true);
    int error = modify_at_device(qp, attributes, mask);
    if (!error)
        track_modification(qp, attributes, mask);
    expose_hidden_cq(qp, false);
    thread_gate_report_qps(gated_cq_gate(qp->cq));
    pthread_mutex_unlock(&context->control);
    return error;
}

int gated_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask)
{
    struct ibv_qp_attr marked = *attributes;

    if (((mask & IBV_QP_AV) && accounting_mark_path(verbs->context, &marked.ah_attr)) ||
        ((mask & IBV_QP_ALT_PATH) && accounting_mark_path(verbs->context, &marked.alt_ah_attr)))
        return positive_errno(-EPERM);
    return modify(verbs, &marked, mask);
}

int gated_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, int mask,
                   struct ibv_qp_init_attr *init)
{
    struct gated_qp *qp = gated_qp_in(gated_context_of(verbs->context), verbs);
    int error = PROVIDER(verbs->context, query_qp)(verbs, attributes, mask, init);

    if (qp && !error) {
        attributes->cap.max_send_wr = init->cap.max_send_wr = qp->gate.setup.capacity.max_send_wr;
        init->send_cq = qp->cq->verbs;
        init->sq_sig_all = qp->gate.setup.signals_all;
    }
    return error;
}

/* Hold `context->control`, so that no new QP gets the handle before the gate has dropped it. */
static int destroy(struct gated_qp *qp)
{
    struct gated_context *context = qp->context;
    struct ibv_qp *verbs = qp->gate.setup.device;

    expose_hidden_cq(qp, true);
    int error = PROVIDER(context->provider.verbs, destroy_qp)(verbs);
    if (error) {
        expose_hidden_cq(qp, false);
        return error;
    }

    struct thread_gate *gate = gated_cq_gate(qp->cq);
    gated_qp_free(qp);
    thread_gate_report_qps(gate);
    return 0;
}

int gated_destroy_qp(struct ibv_qp *verbs)
{
    struct gated_context *context = gated_context_of(verbs->context);
    struct gated_qp *qp = gated_qp_in(context, verbs);

    if (!qp)
        return PROVIDER(verbs->context, destroy_qp)(verbs);
    gated_qp_drain(qp);
    pthread_mutex_lock(&context->control);
    int error = destroy(qp);
    gated_destroy_waiting_ahs(context);
    pthread_mutex_unlock(&context->control);
    return error;
}

void gated_qp_free(struct gated_qp *qp)
{
    table_remove(&qp->context->qps, qp->handle);
    list_remove(&qp->sender_link);
    gated_cq_lock(qp->cq);
    gate_qp_destroy(&qp->gate, clock_now_ns());
    gated_cq_unlock(qp->cq);
    free(qp->builder);
    free(qp);
}

static void check_rts(struct gated_qp *qp)
{
    if (!provider_qp_may_send(qp->gate.setup.device))
        return;
    gated_cq_lock(qp->cq);
    if (atomic_exchange(&qp->awaits_rts, false))
        qp->gate.is_ready = qp->gate.port && !qp->gate.has_failed;
    gated_cq_unlock(qp->cq);
}

int gated_qp_post(struct gated_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr,
                  uint32_t least_room)
{
    if (unlikely(atomic_load_explicit(&qp->awaits_rts, memory_order_relaxed)))
        check_rts(qp);

    struct thread_gate *gate = gated_cq_lock(qp->cq);
    uint64_t now_ns = thread_gate_begin_call(gate);
    int error =
        gate_qp_room(&qp->gate) < least_room ? ENOMEM : gate_post(&qp->gate, wr, bad_wr, now_ns);

    placement_note_post(qp->cq);
    thread_gate_end_call(gate);
    return error;
}

int gated_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
    struct gated_context *context = gated_context_of(verbs->context);
    struct gated_qp *qp = gated_qp_in(context, verbs);

    return qp ? positive_errno(-gated_qp_post(qp, wr, bad_wr, 0))
              : context->provider.ops.post_send(verbs, wr, bad_wr);
}

/* The provider's own ibv_bind_mw() would post directly, and overtake held requests. */
int gated_bind_mw(struct ibv_qp *verbs, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
    struct gated_context *context = gated_context_of(verbs->context);

    return (gated_qp_in(context, verbs) ? bind_mw_by_post
                                        : context->provider.ops.bind_mw)(verbs, mw, bind);
}
