#include "host/nic/mishap.h"

#include "host/nic/link.h"
#include "host/nic/qp.h"

#define STRAGGLE_NS MILLISECOND

static enum fate draw(struct faults *faults)
{
    bool is_lost = fault_rule_meet(&faults->loss);
    bool is_doubled = fault_rule_meet(&faults->duplicate);
    bool is_late = fault_rule_meet(&faults->reorder);

    return is_lost ? FATE_LOST : is_doubled ? FATE_DOUBLED : is_late ? FATE_LATE : FATE_PASSES;
}

enum fate mishap_draw(struct port_tenant *tenant, struct port_tenant *other)
{
    enum fate first = draw(&tenant->faults);
    enum fate second =
        other && other != tenant && first != FATE_LOST ? draw(&other->faults) : FATE_PASSES;

    return second == FATE_PASSES ? first : second;
}

static void release(struct straggler *straggler)
{
    struct passage passage = straggler->passage;

    mishap_forget(passage.qp);
    passage.proceed(&passage);
}

static void release_by_itself(struct timer *timer)
{
    struct straggler *straggler = container_of(timer, struct straggler, timer);
    struct link *link = straggler->passage.qp->context->tenant->port->link;

    release(straggler);
    if (link)
        outbox_flush(&link->outbox);
}

static void hold(struct straggler *straggler, const struct passage *passage)
{
    struct engine *engine = passage->qp->context->engine;

    straggler->passage = *passage;
    straggler->passage.bytes = memcpy(straggler->bytes, passage->bytes, passage->size);
    straggler->passage.packet.payload =
        straggler->bytes + (passage->packet.payload - passage->bytes);
    straggler->timer.fire = release_by_itself;
    timer_set(&engine->timers, &straggler->timer, engine->now_ns + STRAGGLE_NS);
}

bool mishap_befall(const struct passage *passage, enum fate fate)
{
    struct straggler *straggler = &passage->qp->context->tenant->straggler;

    if (fate == FATE_LOST)
        return true;
    if (fate == FATE_LATE && !straggler->passage.qp) {
        hold(straggler, passage);
        return true;
    }
    if (!passage->proceed(passage))
        return false;
    if (fate == FATE_DOUBLED)
        passage->proceed(passage);
    if (straggler->passage.qp == passage->qp && straggler->passage.proceed == passage->proceed)
        release(straggler);
    return true;
}

void mishap_forget(struct qp *qp)
{
    struct straggler *straggler = &qp->context->tenant->straggler;

    if (straggler->passage.qp != qp)
        return;
    straggler->passage.qp = NULL;
    timer_cancel(&qp->context->engine->timers, &straggler->timer);
}
