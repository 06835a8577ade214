#include "host/nic/control/fault_injection.h"

#include "host/nic/transport/slow_path.h"

static_assert(VERB_COUNT <= 32, "a context's page has a bit for each");

void fault_injection_publish(struct context *context)
{
    const struct faults *faults = &context->tenant->faults;
    uint32_t verbs = 0;

    for (uint32_t verb = 0; verb < VERB_COUNT; verb++)
        verbs |= (uint32_t)(faults->calls[verb].effect != 0) << verb;
    context->page->fault_verbs = verbs;
    context->page->port_is_down = faults->port_is_down;
}

static void publish_to_all(struct port_tenant *tenant)
{
    list_for_each (context, &tenant->contexts, struct context, tenant_link)
        fault_injection_publish(context);
}

int fault_injection_count_call(struct port_tenant *tenant, uint32_t verb)
{
    int error = verb < VERB_COUNT ? -(int)fault_rule_count(&tenant->faults.calls[verb]) : 0;

    if (error)
        publish_to_all(tenant);
    return error;
}

static void set_port(struct port_tenant *tenant, bool is_down)
{
    if (tenant->faults.port_is_down == is_down)
        return;
    tenant->faults.port_is_down = is_down;
    list_for_each (context, &tenant->contexts, struct context, tenant_link) {
        fault_injection_publish(context);
        event_raise(&context->async_events, &context->port_event,
                    is_down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
    }
}

static bool break_if_named(struct qp *qp, const struct fault *fault)
{
    if (fault->action != FAULT_BREAK || (fault->subject && fault->subject != qp->number) ||
        qp->state == IBV_QPS_RESET || qp->state == IBV_QPS_ERR)
        return false;
    qp_fail(qp);
    qp_raise_event(qp, IBV_EVENT_QP_FATAL);
    return true;
}

/* Returns whether the fault broke any QP. */
static bool apply_to_qps(struct context *context, const struct fault *fault)
{
    bool broke = false;

    for (uint32_t handle = 0; handle < context->qps.limit; handle++) {
        struct qp *qp = table_get(&context->qps, handle);

        if (qp && !qp->is_gate_qp) {
            broke |= break_if_named(qp, fault);
            slow_path_update(qp);
        }
    }
    return broke;
}

bool fault_injection_apply(struct port_tenant *tenant, const struct fault *fault)
{
    struct faults *faults = &tenant->faults;
    struct fault_rule rule = {.trigger = fault->trigger, .effect = fault->effect};
    bool broke = false;

    switch (fault->action) {
    case FAULT_CALL:
        faults->calls[fault->subject] = rule;
        publish_to_all(tenant);
        return true;
    case FAULT_COMPLETE:
        faults->complete = rule;
        break;
    case FAULT_DELAY:
        faults->delay = rule;
        break;
    case FAULT_LOSS:
        faults->loss = rule;
        return true;
    case FAULT_DUPLICATE:
        faults->duplicate = rule;
        return true;
    case FAULT_REORDER:
        faults->reorder = rule;
        return true;
    case FAULT_PORT_DOWN:
    case FAULT_PORT_UP:
        set_port(tenant, fault->action == FAULT_PORT_DOWN);
        return true;
    case FAULT_CLEAR:
        set_port(tenant, false);
        *faults = (struct faults){0};
        publish_to_all(tenant);
        break;
    }
    list_for_each (context, &tenant->contexts, struct context, tenant_link)
        broke |= apply_to_qps(context, fault);
    return broke || fault->action != FAULT_BREAK;
}
