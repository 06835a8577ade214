/* Creates and destroys the gate's objects, loads policies, and drives held work. See gate.h. */
#include <stdlib.h>

#include "tenant/gate/in_flight.h"
#include "tenant/gate/reap.h"
#include "tenant/gate/schedule.h"
#include "tenant/gate/turns.h"

#define MIN_EXTRA_DEPTH 64
#define EXTRA_FOR_CHUNKS 1920
#define EXTRA_FOR_WAITS 6016

void gate_init(struct gate *gate, const struct gate_ops *device)
{
    *gate = (struct gate){.device = device};
    list_init(&gate->ports);
    list_init(&gate->busy_cqs);
    list_init(&gate->refused);
}

void gate_port_init(struct gate_port *port, struct gate *gate, struct gate_page *page,
                    const struct gate_control *control)
{
    *port = (struct gate_port){.gate = gate, .page = page};
    if (control)
        port->control = *control;
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++)
        list_init(&port->run_queues[direction].ready);
    list_init(&port->timed);
    list_append(&gate->ports, &port->link);
}

/* The extra depth is in proportion to the program's, within fixed bounds. */
uint32_t gate_device_depth(uint32_t depth, bool takes_waits)
{
    return depth + clamp_u64((takes_waits ? 47 : 15) * (uint64_t)depth, MIN_EXTRA_DEPTH,
                             takes_waits ? EXTRA_FOR_WAITS : EXTRA_FOR_CHUNKS);
}

static void add_to_gate(struct gate_qp *qp, struct gate *gate)
{
    struct gate_qp **bucket = bucket_of(gate, qp->setup.number);

    qp->gate = gate;
    qp->next_in_bucket = *bucket;
    *bucket = qp;
    gate->held += qp->posted - qp->issued;
}

static void remove_from_gate(struct gate_qp *qp)
{
    struct gate_qp **link = bucket_of(qp->gate, qp->setup.number);

    while (*link != qp)
        link = &(*link)->next_in_bucket;
    *link = qp->next_in_bucket;
    qp->gate->held -= qp->posted - qp->issued;
}

int gate_qp_init(struct gate_qp *qp, struct gate *gate, const struct gate_qp_setup *setup)
{
    const struct ibv_qp_cap *capacity = &setup->capacity;

    *qp = (struct gate_qp){
        .setup = *setup,
        .held_mask = round_up_power_of_two(capacity->max_send_wr) - 1,
        .held_stride = sizeof(struct held_request) + gate_body_size(capacity),
        .record_mask = round_up_power_of_two(setup->device_depth) - 1,
    };
    qp->held = malloc((qp->held_mask + UINT64_C(1)) * qp->held_stride);
    qp->records = malloc((qp->record_mask + UINT64_C(1)) * sizeof(*qp->records));
    if (!qp->held || !qp->records) {
        free(qp->held);
        free(qp->records);
        return -ENOMEM;
    }
    list_init(&qp->ready_link);
    list_init(&qp->timed_link);
    list_init(&qp->refused_link);
    add_to_gate(qp, gate);
    return 0;
}

void gate_qp_set_port(struct gate_qp *qp, struct gate_port *port)
{
    if (qp->port)
        report_of(qp->port)->live_qps--;
    qp->port = port;
    if (port)
        report_of(port)->live_qps++;
}

void gate_qp_suspend(struct gate_qp *qp, bool is_suspended)
{
    qp->is_suspended = is_suspended;
    if (qp->port)
        schedule_update(qp);
}

void gate_qp_reset(struct gate_qp *qp, uint64_t now_ns)
{
    bool was_suspended = qp->is_suspended;

    qp->is_suspended = true;
    reap_discard(qp, now_ns);
    qp->is_suspended = was_suspended;

    uint32_t held = qp->posted - qp->issued;
    qp->gate->held -= held;
    qp->polled = qp->issued = qp->posted;
    qp->offset = 0;
    qp->is_ready = qp->has_failed = qp->has_last_failed = false;
    stopwatch_cancel(&qp->stopwatch);
    if (qp->port) {
        report_of(qp->port)->held_requests -= held;
        turns_release_all(qp->port);
        schedule_update(qp);
    }
    gate_qp_set_port(qp, NULL);
}

void gate_qp_destroy(struct gate_qp *qp, uint64_t now_ns)
{
    gate_qp_reset(qp, now_ns);
    remove_from_gate(qp);
    free(qp->held);
    free(qp->records);
}

void gate_qp_move(struct gate_qp *qp, struct gate *gate, struct gate_port *port)
{
    if (qp->port) {
        /* The QP may be paused behind one of its old port's tickets. */
        turns_release_all(qp->port);
        schedule_remove(qp);
        in_flight_move(qp, port);
        report_of(qp->port)->held_requests -= qp->posted - qp->issued;
        report_of(port)->held_requests += qp->posted - qp->issued;
        gate_qp_set_port(qp, port);
        schedule_update(qp);
    }
    remove_from_gate(qp);
    add_to_gate(qp, gate);
    if (list_is_linked(&qp->refused_link)) {
        list_remove(&qp->refused_link);
        list_append(&gate->refused, &qp->refused_link);
    }
}

void gate_cq_move(struct gate_cq *cq, struct gate *gate)
{
    if (cq->entries && list_is_linked(&cq->busy_link)) {
        list_remove(&cq->busy_link);
        list_append(&gate->busy_cqs, &cq->busy_link);
    }
}

bool gate_qp_holds_ah(const struct gate_qp *qp, const struct ibv_ah *ah)
{
    for (uint32_t index = qp->posted; qp->setup.type == IBV_QPT_UD && index != qp->issued;
         index--) {
        if (held_at(qp, index - 1)->wr.wr.ud.ah == ah)
            return true;
    }
    return false;
}

static void load_policy(struct gate_port *port)
{
    struct gate_policy *policy = &port->policy;
    struct gate_report *report = report_of(port);

    copy_once(policy, &port->page->policy, sizeof(*policy));
    port->untimed_cost = __atomic_load_n(&port->page->untimed_cost, __ATOMIC_RELAXED);
    policy->chunk_bytes = align_up(policy->chunk_bytes, CHUNK_MULTIPLE);
    port->is_shaping = policy->window[DIRECTION_OUT] || policy->window[DIRECTION_IN] ||
                       policy->chunk_bytes || is_capped(policy) || policy->turn_cost ||
                       policy->running_qps || policy->cycle_ns;
    /* The least delays are reported for each epoch, so they start again. */
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
        memset(report->directions[direction].least_delay_ns, 0,
               sizeof(report->directions[direction].least_delay_ns));
        if (!policy->window[direction])
            port->run_queues[direction].paced_ns = 0;
    }
    __atomic_store_n(&report->epoch, policy->epoch, __ATOMIC_RELEASE);
}

bool gate_refresh(struct gate *gate)
{
    bool needs_time = false;

    list_for_each (port, &gate->ports, struct gate_port, link) {
        if (unlikely(__atomic_load_n(&port->page->policy.epoch, __ATOMIC_ACQUIRE) !=
                     port->policy.epoch))
            load_policy(port);
        needs_time |= (port->is_shaping && !port->untimed_cost) || report_of(port)->busy_qps;
    }
    return needs_time;
}

bool gate_has_work(const struct gate *gate)
{
    list_for_each (port, &gate->ports, struct gate_port, link) {
        if (port->tickets_passed != port->tickets_issued)
            return true;
    }
    return gate->held || !list_is_empty(&gate->refused);
}

uint64_t gate_progress(struct gate *gate, uint64_t now_ns)
{
    uint64_t deadline_ns = NEVER;

    list_for_each (cq, &gate->busy_cqs, struct gate_cq, busy_link)
        gate_reap(gate, cq, now_ns);
    list_for_each (qp, &gate->refused, struct gate_qp, refused_link)
        reap_refused(qp, now_ns);
    list_for_each (port, &gate->ports, struct gate_port, link) {
        turns_reap(port);
        deadline_ns = min_u64(deadline_ns, schedule_run(port, now_ns));
    }
    return deadline_ns;
}
