#include "tenant/wrapper/cq.h"

#include <stdlib.h>

#include "tenant/common/errors.h"
#include "tenant/wrapper/accounting.h"
#include "tenant/wrapper/hidden_qp.h"
#include "tenant/wrapper/poll.h"
#include "tenant/wrapper/poll_ex.h"

#define TIMESTAMP_FLAGS \
    (IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)

static void set_in_table(struct gated_cq *cq, uint32_t handle, bool is_present)
{
    struct gated_context *context = cq->context;

    spin_lock(&context->cqs_lock);
    if (is_present)
        table_put(&context->cqs, handle, cq);
    else
        table_remove(&context->cqs, handle);
    spin_unlock(&context->cqs_lock);
}

/* Records a new CQ, so that QPs which send to it can be gated. Returns false if memory is short. */
static bool wrap(struct gated_context *context, struct ibv_cq *verbs,
                 const struct ibv_cq_init_attr_ex *extended)
{
    if (verbs->handle >= GATED_HANDLES)
        return true;

    struct gated_cq *cq = calloc(1, sizeof(*cq));
    if (!cq)
        return false;
    cq->context = context;
    cq->thread_gate = context->gates[0];
    cq->verbs = verbs;
    list_init(&cq->senders);
    if (extended) {
        cq->timestamp_flags = extended->wc_flags & TIMESTAMP_FLAGS;
        gated_cq_patch_extended(cq);
    }
    pthread_mutex_lock(&context->control);
    list_append(&context->all_cqs, &cq->link);
    pthread_mutex_unlock(&context->control);
    set_in_table(cq, verbs->handle, true);
    return true;
}

static struct ibv_cq *wrap_or_destroy(struct gated_context *context, struct ibv_cq *verbs,
                                      const struct ibv_cq_init_attr_ex *extended)
{
    if (!context || !verbs || wrap(context, verbs, extended))
        return verbs;
    PROVIDER(context->provider.verbs, destroy_cq)(verbs);
    return null_with_errno(-ENOMEM);
}

struct ibv_cq *gated_create_cq(struct ibv_context *context, int depth, void *cq_context,
                               struct ibv_comp_channel *channel, int vector)
{
    return CHARGED(
        context, QUOTA_CQS, 0,
        wrap_or_destroy(gated_context_of(context),
                        PROVIDER(context, create_cq)(context, depth, cq_context, channel, vector),
                        NULL));
}

struct ibv_cq_ex *gated_create_cq_ex(struct ibv_context *verbs, struct ibv_cq_init_attr_ex *init)
{
    struct gated_context *context = gated_context_of(verbs);
    struct ibv_cq_init_attr_ex asked = *init;

    /* The QP number identifies the notification QP's completions. */
    if (asked.channel)
        asked.wc_flags |= IBV_WC_EX_WITH_QP_NUM;

    return (struct ibv_cq_ex *)CHARGED(
        verbs, QUOTA_CQS, 0,
        wrap_or_destroy(context, (struct ibv_cq *)context->provider.create_cq_ex(verbs, &asked),
                        &asked));
}

static int hidden_depth(const struct gated_cq *cq, int depth)
{
    return (int)min_u64((uint64_t)depth + GATE_CQ_EXTRA, cq->context->provider.max_cqe);
}

static struct ibv_cq *create_hidden(struct gated_cq *cq)
{
    struct gated_context *context = cq->context;
    struct ibv_context *verbs = context->provider.verbs;
    struct ibv_cq_init_attr_ex init = {
        .cqe = hidden_depth(cq, cq->verbs->cqe),
        .cq_context = cq->verbs->cq_context,
        .channel = cq->shares_channel ? cq->verbs->channel : context->channel,
        .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM | cq->timestamp_flags,
    };

    struct ibv_cq *hidden =
        cq->timestamp_flags
            ? ibv_cq_ex_to_cq(context->provider.create_cq_ex(verbs, &init))
            : PROVIDER(verbs, create_cq)(verbs, (int)init.cqe, init.cq_context, init.channel, 0);

    if (hidden)
        provider_link_hidden_cq(&context->provider, hidden, cq->verbs);
    return hidden;
}

static void destroy_hidden_objects(struct gated_cq *cq)
{
    struct gated_context *context = cq->context;
    struct ibv_cq *hidden = cq->gate.device;

    if (hidden && table_get(&context->cqs, hidden->handle) == cq)
        set_in_table(cq, hidden->handle, false);
    gated_cq_lock(cq);
    struct gate_cq emptied = {.arming = cq->gate.arming};
    gate_cq_destroy(&cq->gate);
    cq->gate = emptied;
    cq->hidden_is_armed = false;
    gated_cq_unlock(cq);
    if (cq->notify_qp)
        PROVIDER(context->provider.verbs, destroy_qp)(cq->notify_qp);
    cq->notify_qp = NULL;
    if (hidden)
        PROVIDER(context->provider.verbs, destroy_cq)(hidden);
}

static int create_hidden_objects(struct gated_cq *cq, const struct ibv_cq *receive_cq)
{
    struct gated_context *context = cq->context;
    const struct ibv_comp_channel *channel = cq->verbs->channel;
    bool can_be_overtaken = receive_cq && receive_cq != cq->verbs && receive_cq->channel == channel;
    bool can_notify = channel && context->provider.traits.flush_raises_event;

    gated_cq_lock(cq);
    cq->shares_channel = channel && (can_be_overtaken || !can_notify);
    gated_cq_unlock(cq);
    if (can_notify && (!cq->shares_channel || context->provider.arming_fires_if_not_empty)) {
        cq->notify_qp = hidden_qp_create_notifier(context, cq->verbs);
        if (!cq->notify_qp)
            return -errno;
        cq->notify_qp_number = cq->notify_qp->qp_num;
    }

    struct ibv_cq *hidden = create_hidden(cq);
    if (!hidden)
        return -errno;
    if (hidden->handle >= GATED_HANDLES) {
        PROVIDER(context->provider.verbs, destroy_cq)(hidden);
        return -ENOMEM;
    }
    set_in_table(cq, hidden->handle, true);
    gated_cq_lock(cq);
    cq->gate.device = hidden;
    cq->gate.can_overrun = context->provider.traits.reports_overruns;
    int error = gate_cq_resize(&cq->gate, cq->verbs->cqe);
    if (cq->gate.arming != GATE_UNARMED)
        gated_cq_arm_hidden(cq);
    gated_cq_unlock(cq);
    return error;
}

int gated_cq_prepare_for_sender(struct gated_cq *cq, const struct ibv_cq *receive_cq)
{
    int error = cq->gate.device ? 0 : create_hidden_objects(cq, receive_cq);

    if (error)
        destroy_hidden_objects(cq);
    return error;
}

bool gated_cq_hand_over(struct ibv_cq *verbs)
{
    struct gated_cq *cq = gated_cq_in(gated_context_of(verbs->context), verbs);

    if (!cq)
        return true;
    pthread_mutex_lock(&cq->context->control);
    cq->is_read_directly = list_is_empty(&cq->senders);
    pthread_mutex_unlock(&cq->context->control);
    return cq->is_read_directly;
}

static uint32_t count_waiting(struct gated_cq *cq)
{
    gated_cq_lock(cq);
    uint32_t count = cq->gate.tail - cq->gate.head +
                     provider_pending_completions(&cq->context->provider, cq->gate.device);
    gated_cq_unlock(cq);
    return count;
}

int gated_resize_cq(struct ibv_cq *verbs, int depth)
{
    struct gated_context *context = gated_context_of(verbs->context);
    struct gated_cq *cq = gated_cq_in(context, verbs);

    if (!cq || !cq->gate.device)
        return PROVIDER(verbs->context, resize_cq)(verbs, depth);

    verbs = cq->verbs;
    /* Completions that wait in the gate count as being in the CQ. */
    gated_take_sends(cq, 0, NULL);
    if (depth >= 0 && depth < verbs->cqe && (uint32_t)depth < count_waiting(cq))
        return positive_errno(-EINVAL);

    int error = PROVIDER(verbs->context, resize_cq)(verbs, depth);
    if (!error && hidden_depth(cq, verbs->cqe) > cq->gate.device->cqe)
        error = PROVIDER(verbs->context, resize_cq)(cq->gate.device, hidden_depth(cq, verbs->cqe));
    if (!error) {
        gated_cq_lock(cq);
        error = -gate_cq_resize(&cq->gate, verbs->cqe);
        gated_cq_unlock(cq);
    }
    return positive_errno(-error);
}

int gated_destroy_cq(struct ibv_cq *verbs)
{
    struct gated_context *context = gated_context_of(verbs->context);
    struct gated_cq *cq = gated_cq_in(context, verbs);

    if (!cq)
        return PROVIDER(verbs->context, destroy_cq)(verbs);
    verbs = cq->verbs;

    uint32_t handle = provider_cq_handle(&context->provider, verbs);
    pthread_mutex_lock(&context->control);
    bool is_in_use = !list_is_empty(&cq->senders);
    if (!is_in_use)
        destroy_hidden_objects(cq);
    pthread_mutex_unlock(&context->control);
    if (is_in_use)
        return positive_errno(-EBUSY);

    /* Remove the handle first, because the device may give it to another thread at once. */
    set_in_table(cq, handle, false);
    int error = PROVIDER(context->provider.verbs, destroy_cq)(verbs);
    if (error) {
        set_in_table(cq, handle, true);
        return error;
    }
    pthread_mutex_lock(&context->control);
    list_remove(&cq->link);
    pthread_mutex_unlock(&context->control);
    free(cq);
    return 0;
}

void gated_cq_free(struct gated_cq *cq)
{
    destroy_hidden_objects(cq);
    free(cq);
}
