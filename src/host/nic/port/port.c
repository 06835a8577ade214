#include "host/nic/port/port.h"

#include "host/nic/port/run_queues.h"
#include "params/qos.h"
#include "sched/delay_line.h"

/* The engine can guarantee half of its calibrated speed, so a byte counts as 4 bits and not 8. */
#define GUARANTEED_BITS_PER_BYTE 4
/* A shorter sleep costs about as much CPU time as spinning does. */
#define LEAST_SLACK_NS (15 * MICROSECOND)
/* With a shorter delay, the time that a sleeping engine takes to wake would distort the model. */
#define SLEEPING_DELAY_NS (100 * MICROSECOND)

static void run_queue_init(struct run_queue *run_queue, struct fair_node *parent, uint32_t class)
{
    fair_init(&run_queue->share, parent, 1);
    list_init(&run_queue->jobs);
    run_queue->class = class;
}

void port_init(struct port *port, struct engine *engine, const struct device_description *device)
{
    struct qos qos = qos_default();

    *port = (struct port){
        .engine = engine,
        .description = *device,
        .largest_mtu_bytes = device->traits.mtu_bytes,
        .capacity_bps = stricter(device->link_rate_bps,
                                 engine->work_per_ns * GUARANTEED_BITS_PER_BYTE * SECOND),
    };
    list_init(&port->sensitive);
    if (device->link_rate_bps)
        port->wire_ns_per_byte = 8.0 * SECOND / (double)device->link_rate_bps;
    port->has_wire = device->link_rate_bps;
    for (uint32_t i = 0; i < QOS_CLASSES; i++) {
        run_queue_init(&port->classes[i].common, &port->classes[i].share, i);
        rate_limiter_init(&port->classes[i].limiter, engine);
    }
    run_queues_set_classes(port, &qos);
}

void port_set_model(struct port *port, const struct port_model *model)
{
    port->model = *model;
    if (model->link_messages_per_s)
        port->wire_ns_per_message = (double)SECOND / (double)model->link_messages_per_s;
    port->has_wire |= model->link_messages_per_s || model->cached_qps;
}

uint64_t port_slack_ns(const struct port *port)
{
    const struct port_model *model = &port->model;
    uint64_t rate_per_s = stricter(model->link_messages_per_s, model->qp_messages_per_s);

    if (model->delay_ns ? model->delay_ns < SLEEPING_DELAY_NS
                        : !rate_per_s || rate_per_s > SECOND / LEAST_SLACK_NS)
        return 0;
    return clamp_u64(model->delay_ns / DELAY_LINE_STEPS, LEAST_SLACK_NS, WIRE_CATCH_UP_NS / 4);
}

void port_account_init(struct port_account *account, struct port *port)
{
    *account = (struct port_account){.port = port};
    fair_init(&account->engine_share, NULL, 1);
    rate_limiter_init(&account->limiter, port->engine);
    for (uint32_t i = 0; i < QOS_CLASSES; i++) {
        fair_init(&account->shares[i], &port->classes[i].share, 1);
        fair_init(&account->class_limit_queues[i], &port->classes[i].limiter.waiting, 1);
    }
}

void port_tenant_init(struct port_tenant *tenant, struct port *port, struct port_account *account,
                      const char *name)
{
    *tenant = (struct port_tenant){.port = port,
                                   .account = account,
                                   .slowdown = 1,
                                   .contexts_lock = PTHREAD_MUTEX_INITIALIZER};
    tenant->hook = (struct packet_hook){.engine = port->engine,
                                        .faults = &tenant->faults,
                                        .taps = &account->taps,
                                        .tenant_name = name};
    list_init(&tenant->contexts);
    list_init(&tenant->sensitive_link);
    rate_limiter_init(&tenant->limiter, port->engine);
    wait_queue_init(&tenant->own_limit_queue, &tenant->limiter.waiting);
    wait_queue_init(&tenant->account_limit_queue, &account->limiter.waiting);
    for (uint32_t i = 0; i < QOS_CLASSES; i++) {
        run_queue_init(&tenant->run_queues[i], &account->shares[i], i);
        wait_queue_init(&tenant->class_limit_queues[i], &account->class_limit_queues[i]);
    }
}

static void set_rates(const struct port *port, const struct terms *terms, struct min_rate *min_rate,
                      struct heap *min_rates, struct rate_limiter *limiter)
{
    bool is_gated = !port_is_isolated(port) && port->description.isolation != ISOLATION_OFF;

    heap_remove(min_rates, &min_rate->node);
    bucket_set_rate(&min_rate->bucket, port_is_isolated(port) ? terms->values[TERM_MIN_RATE] : 0,
                    port->engine->now_ns);
    /*
     * On a gated port the byte rate is still enforced here, because a gate cannot recall what it
     * has posted. The message rate is not, because each of the gate's chunks would count as a
     * message.
     */
    rate_limiter_set(limiter, terms->values[TERM_MAX_RATE],
                     is_gated ? 0 : terms->values[TERM_MAX_MESSAGE_RATE]);
}

void port_account_set_terms(struct port_account *account, struct port *port,
                            const struct terms *terms)
{
    account->terms = *terms;
    for (uint32_t i = 0; i < QOS_CLASSES; i++)
        account->shares[i].weight = account->class_limit_queues[i].weight = terms_weight(terms);
    if (account->engine_share.parent)
        account->engine_share.parent->weight = terms_weight(terms);
    set_rates(port, terms, &account->min_rate, &port->min_rates, &account->limiter);
}

void port_tenant_set_terms(struct port_tenant *tenant, const struct terms *terms)
{
    tenant->account_limit_queue.node.weight = terms_weight(terms);
    for (uint32_t i = 0; i < QOS_CLASSES; i++)
        tenant->run_queues[i].share.weight = tenant->class_limit_queues[i].node.weight =
            terms_weight(terms);
    set_rates(tenant->port, terms, &tenant->min_rate, &tenant->account->min_rates,
              &tenant->limiter);
    run_queues_update_min_rates(tenant);
    tenant->classifier.pinned = terms->values[TERM_CLASS];
    port_tenant_update_class(tenant);
}

void port_set_qos(struct port *port, const struct qos *qos)
{
    struct list jobs;

    /* Every job's class may change, so empty the run queues and queue the jobs again. */
    list_init(&jobs);
    while (port->queued_jobs) {
        struct job *job = run_queues_choose(port, NULL).job;

        run_queues_remove(job);
        run_queues_deactivate_if_empty(job->run_queue, job->tenant);
        list_append(&jobs, &job->link);
    }
    run_queues_set_classes(port, qos);
    list_for_each (job, &jobs, struct job, link) {
        list_remove(&job->link);
        run_queues_add(job);
    }
    for (uint32_t i = 0; i < QOS_CLASSES; i++)
        rate_limiter_set(&port->classes[i].limiter, qos->max_rates_bps[i], 0);
}

void port_set_isolation(struct port *port, enum isolation isolation)
{
    struct qos qos = port->qos;

    port->description.isolation = isolation;
    port_set_qos(port, &qos); /* Moves each job to the run queue that the mode gives it. */
}

void port_tenant_update_class(struct port_tenant *tenant)
{
    struct port *port = tenant->port;
    enum load_class class = classifier_class(&tenant->classifier, port->engine->now_ns);

    if (!class_is_sensitive(class) || tenant->objects.contexts == 0)
        list_remove(&tenant->sensitive_link);
    else if (!list_is_linked(&tenant->sensitive_link))
        list_append(&port->sensitive, &tenant->sensitive_link);
}

bool port_check_sensitive(struct port *port)
{
    if (!port_is_isolated(port) || list_is_empty(&port->sensitive))
        return false;
    port_tenant_update_class(list_first(&port->sensitive, struct port_tenant, sensitive_link));
    return true;
}

bool port_has_other_sensitive_tenant(const struct port_tenant *tenant)
{
    const struct list *sensitive = &tenant->port->sensitive;

    if (tenant->port->others.have_sensitive_tenant)
        return true;
    return port_is_isolated(tenant->port) && !list_is_empty(sensitive) &&
           (sensitive->next != &tenant->sensitive_link ||
            sensitive->previous != &tenant->sensitive_link);
}

bool port_has_sensitive_third_tenant(const struct port_tenant *tenant,
                                     const struct port_tenant *peer)
{
    if (tenant->port->others.have_sensitive_tenant)
        return true;
    if (!port_is_isolated(tenant->port))
        return false;
    list_for_each (other, &tenant->port->sensitive, struct port_tenant, sensitive_link) {
        if (other != tenant && other != peer)
            return true;
    }
    return false;
}

static void add_waiting_time(struct tenant_counters *counters, uint32_t queued_jobs,
                             uint32_t throttled_jobs, uint64_t time_ns)
{
    if (queued_jobs | throttled_jobs) {
        counters->held_ns += time_ns;
        counters->capped_ns += queued_jobs ? 0 : time_ns;
    }
}

void port_tenant_count_held(struct port_tenant *tenant)
{
    uint64_t now_ns = tenant->port->engine->now_ns, since_ns = tenant->held_since_ns;

    if (now_ns <= since_ns)
        return;
    /* In this order, port_tenant_read_counters() cannot count the same time twice. */
    tenant->held_since_ns = now_ns;
    atomic_thread_fence(memory_order_release);
    add_waiting_time(&tenant->counters, tenant->queued_jobs, tenant->throttled_jobs,
                     now_ns - since_ns);
}

READS_RACING_WORDS struct tenant_counters port_tenant_read_counters(struct port_tenant *tenant,
                                                                    uint64_t now_ns)
{
    struct tenant_counters counters;

    load_words(&counters, &tenant->counters, sizeof(counters));

    uint32_t queued_jobs = __atomic_load_n(&tenant->queued_jobs, __ATOMIC_ACQUIRE);
    uint32_t throttled_jobs = __atomic_load_n(&tenant->throttled_jobs, __ATOMIC_ACQUIRE);
    uint64_t since_ns = __atomic_load_n(&tenant->held_since_ns, __ATOMIC_RELAXED);
    add_waiting_time(&counters, queued_jobs, throttled_jobs, now_ns - min_u64(since_ns, now_ns));

    /* The tenant's own turn looks like waiting until the turn ends, and a counter must not fall. */
    counters.held_ns = tenant->reported_held_ns =
        max_u64(counters.held_ns, tenant->reported_held_ns);
    counters.capped_ns = tenant->reported_capped_ns =
        max_u64(counters.capped_ns, tenant->reported_capped_ns);
    return counters;
}
