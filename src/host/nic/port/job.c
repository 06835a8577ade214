#include "host/nic/port/job.h"

#include "host/nic/port/run_queues.h"

__attribute__((noinline)) bool job_wake(struct job *job)
{
    struct port *port = job->tenant->port;

    if (list_is_linked(&job->link))
        return false;
    /* An idle wire earns no credit, except for the time by which a sleeping engine may be late. */
    if (port->has_wire && port_ready_ns(port) == NEVER)
        port->wire_free_ns =
            max_u64(port->wire_free_ns, port->engine->now_ns - port->engine->slack_ns);
    port_tenant_count_held(job->tenant);
    run_queues_add(job);
    port->engine->last_woken_job = job;
    return true;
}

void job_resume(struct job *job)
{
    job_wake(job);
    if (!port_is_isolated(job->tenant->port))
        run_queues_move_to_head(job);
}

void job_charge_outside_turn(struct job *job, uint64_t cost_ns)
{
    cost_ns = min_u64(cost_ns, LONGEST_TURN_NS);
    fair_charge(&job->run_queue->share, cost_ns);
    fair_charge(&job->tenant->account->engine_share, cost_ns);
    job->tenant->counters.service_ns += cost_ns;
}

void job_cancel(struct job *job)
{
    rate_limits_dequeue(job);
    if (!list_is_linked(&job->link))
        return;
    run_queues_remove(job);
    run_queues_deactivate_if_empty(job->run_queue, job->tenant);
}
