#include "tenant/wrapper/thread_gate.h"

#include <stdlib.h>

#include "tenant/wrapper/hidden_qp.h"

static int open_link(struct thread_gate *gate)
{
    const struct provider *provider = &gate->context->provider;
    struct daemon_link *link = &gate->ports[gate->port_count];
    struct reason reason;
    int error =
        daemon_link_open(link, provider, &gate->gate, &gate->lock, gate->port_count + 1, &reason);

    if (error)
        return error;
    gate->port_count++;
    if (link->socket >= 0)
        return 0;
    /* A later gate with no daemon would let its thread escape the limits that are in force. */
    if (gate->index > 0)
        return link->socket;
    log_line("%s is not isolated: %s", provider->verbs->device->name, reason.text);
    return 0;
}

int thread_gate_add(struct gated_context *context)
{
    struct thread_gate *gate = aligned_alloc(alignof(struct thread_gate), sizeof(*gate));
    int error = 0;

    if (!gate)
        return -ENOMEM;
    memset(gate, 0, sizeof(*gate));
    gate->context = context;
    gate->index = context->gate_count;
    gate_init(&gate->gate, context->gate_ops);
    while (!error && gate->port_count < context->port_count)
        error = open_link(gate);
    if (!error && context->provider.traits.can_preempt &&
        gate->ports[0].isolation == ISOLATION_PREEMPT) {
        error = hidden_qp_create_control(context, &gate->preemption);
        gate->ports[0].gate.control = gate->preemption;
    }
    if (error) {
        thread_gate_free(gate);
        return error;
    }
    context->gates[gate->index] = gate;
    context->gate_count++;
    return 0;
}

void thread_gate_free(struct thread_gate *gate)
{
    for (uint32_t i = 0; i < gate->port_count; i++)
        daemon_link_close(&gate->ports[i]);
    free(gate);
}

/* A thread of the parent may have held the lock. Held requests are the parent's to send. */
void thread_gate_after_fork(struct thread_gate *gate)
{
    gate->lock = (struct spinlock){0};
    gate->has_work = false;
    for (uint32_t i = 0; i < gate->port_count; i++)
        daemon_link_after_fork(&gate->ports[i]);
}

void thread_gate_report_qps(struct thread_gate *gate)
{
    for (uint32_t i = 0; i < gate->port_count; i++)
        daemon_link_report_qps(&gate->ports[i]);
}

bool thread_gates_have_work(const struct gated_context *context)
{
    for (uint32_t i = 0; i < context->gate_count; i++) {
        if (context->gates[i]->has_work)
            return true;
    }
    return false;
}
