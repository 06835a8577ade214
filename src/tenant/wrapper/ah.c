#include "tenant/wrapper/ah.h"

#include <stdlib.h>

#include "tenant/common/errors.h"
#include "tenant/wrapper/qp.h"

/* Each call may add one waiting handle, so checking two keeps the list short. */
#define CHECKS_PER_CALL 2

struct waiting_ah {
    struct list link;
    struct ibv_ah *ah;
};

/* Hold `context->control`. */
static bool is_held(struct gated_context *context, const struct ibv_ah *ah)
{
    uint32_t limit = thread_gates_have_work(context) ? context->qps.limit : 0;
    bool is_held = false;

    for (uint32_t handle = 0; !is_held && handle < limit; handle++) {
        const struct gated_qp *qp = table_get(&context->qps, handle);

        if (!qp || qp->gate.setup.type != IBV_QPT_UD)
            continue;
        gated_cq_lock(qp->cq);
        is_held = gate_qp_holds_ah(&qp->gate, ah);
        gated_cq_unlock(qp->cq);
    }
    return is_held;
}

/* Checks the oldest handles. A handle that is still held goes to the end of the list. */
static void check_waiting(struct gated_context *context, uint32_t count)
{
    count = min_u64(count, context->waiting_ah_count);
    list_for_each (waiting, &context->waiting_ahs, struct waiting_ah, link) {
        if (count-- == 0)
            return;
        list_remove(&waiting->link);
        if (is_held(context, waiting->ah)) {
            list_append(&context->waiting_ahs, &waiting->link);
            continue;
        }
        PROVIDER(context->provider.verbs, destroy_ah)(waiting->ah);
        context->waiting_ah_count--;
        free(waiting);
    }
}

void gated_destroy_waiting_ahs(struct gated_context *context)
{
    check_waiting(context, UINT32_MAX);
}

static int defer(struct gated_context *context, struct ibv_ah *ah)
{
    struct waiting_ah *waiting = malloc(sizeof(*waiting));

    if (!waiting)
        return positive_errno(-ENOMEM);
    waiting->ah = ah;
    check_waiting(context, CHECKS_PER_CALL);
    list_append(&context->waiting_ahs, &waiting->link);
    context->waiting_ah_count++;
    return 0;
}

int gated_destroy_ah(struct ibv_ah *ah)
{
    struct gated_context *context = gated_context_of(ah->context);

    if (!context)
        return PROVIDER(ah->context, destroy_ah)(ah);
    pthread_mutex_lock(&context->control);

    bool must_wait = is_held(context, ah);
    int error = must_wait ? defer(context, ah) : 0;
    pthread_mutex_unlock(&context->control);
    return must_wait ? error : PROVIDER(ah->context, destroy_ah)(ah);
}
