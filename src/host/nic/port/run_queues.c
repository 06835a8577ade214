#include "host/nic/port/run_queues.h"

#include "params/marking.h"

/* Weights among classes that are not strict, in tenths of a percent. */
#define WEIGHT_PER_PERCENT 10
#define VENDOR_WEIGHT (100 * WEIGHT_PER_PERCENT / QOS_CLASSES)

/* Strict classes rank highest, in order of precedence. The other classes rank by weight. */
static void rank_classes(struct port *port)
{
    for (uint32_t i = 0; i < QOS_CLASSES; i++) {
        struct traffic_class *class = &port->classes[i];

        class->rank = class->share.parent ? class->share.weight : UINT16_MAX + i;
    }
}

void run_queues_set_classes(struct port *port, const struct qos *qos)
{
    port->qos = *qos;
    port->has_classes = false;
    port->root_count = 0;
    for (uint32_t i = 0; i < QOS_CLASSES; i++)
        port->has_classes |= qos->class_of_priority[i] || qos->max_rates_bps[i];
    fair_init(&port->shared, NULL, 1);
    for (uint32_t i = QOS_CLASSES; i-- > 0;) {
        struct fair_node *share = &port->classes[i].share;
        uint64_t present = share->present;
        /*
         * Without traffic classes only class 0 is used. Making it a root saves a level of the
         * queue.
         */
        bool is_strict = port->has_classes ? qos->algorithms[i] == TSA_STRICT : i == 0;

        fair_init(share, is_strict ? NULL : &port->shared,
                  qos->algorithms[i] == TSA_ETS
                      ? max_u64(qos->percentages[i] * WEIGHT_PER_PERCENT, 1)
                      : VENDOR_WEIGHT);
        share->present = present;
        if (is_strict)
            port->roots[port->root_count++] = share;
    }
    port->roots[port->root_count++] = &port->shared;
    rank_classes(port);
}

uint32_t run_queues_classify(const struct job *job)
{
    const struct port *port = job->tenant->port;
    const struct terms *terms = &job->tenant->account->terms;
    bool by_dscp = port->qos.trust == TRUST_DSCP;
    uint32_t best = QOS_CLASSES;

    if (likely(!port->has_classes))
        return 0;
    for (uint64_t marks = by_dscp ? marking_clamp_dscps(terms, job->dscps)
                                  : marking_clamp_sls(terms, job->sls);
         marks; marks &= marks - 1) {
        uint32_t mark = __builtin_ctzll(marks);
        uint32_t class = port->qos.class_of_priority[by_dscp ? port->qos.priority_of_dscp[mark]
                                                             : mark % QOS_PRIORITIES];

        if (best == QOS_CLASSES || port->classes[class].rank > port->classes[best].rank)
            best = class;
    }
    return best;
}

/* Keeps a minimum rate in the heap while its owner has work. An idle owner earns no credit. */
static void update_min_rate(struct min_rate *min_rate, struct heap *min_rates, bool has_work,
                            uint64_t now_ns)
{
    if (!has_work || !min_rate->bucket.rate_bps) {
        heap_remove(min_rates, &min_rate->node);
    } else if (!heap_holds(&min_rate->node)) {
        min_rate->node.key = min_rate->bucket.ready_ns = max_u64(min_rate->bucket.ready_ns, now_ns);
        heap_insert(min_rates, &min_rate->node);
    }
}

void run_queues_update_min_rates(struct port_tenant *tenant)
{
    struct port_account *account = tenant->account;
    struct port *port = tenant->port;

    update_min_rate(&tenant->min_rate, &account->min_rates, tenant->queued_jobs,
                    port->engine->now_ns);
    update_min_rate(&account->min_rate, &port->min_rates, account->queued_jobs,
                    port->engine->now_ns);
}

static bool has_min_rate(const struct port_tenant *tenant)
{
    return unlikely(tenant->min_rate.bucket.rate_bps | tenant->account->min_rate.bucket.rate_bps);
}

void run_queues_add(struct job *job)
{
    struct port_tenant *tenant = job->tenant;
    struct port *port = tenant->port;
    uint32_t class = run_queues_classify(job);

    job->run_queue =
        port_is_isolated(port) ? &tenant->run_queues[class] : &port->classes[class].common;
    list_append(&job->run_queue->jobs, &job->link);
    job->queued_ns = port->engine->now_ns;
    fair_wake(&job->run_queue->share);
    if (unlikely(tenant->account->engine_share.parent))
        fair_wake(&tenant->account->engine_share);
    tenant->queued_jobs++;
    tenant->account->queued_jobs++;
    port->queued_jobs++;
    if (has_min_rate(tenant))
        run_queues_update_min_rates(tenant);
}

void run_queues_move_to_head(struct job *job)
{
    list_remove(&job->link);
    list_prepend(&job->run_queue->jobs, &job->link);
    job->queued_ns = 0;
}

void run_queues_remove(struct job *job)
{
    struct port_tenant *tenant = job->tenant;

    list_remove(&job->link);
    tenant->queued_jobs--;
    tenant->account->queued_jobs--;
    tenant->port->queued_jobs--;
}

void run_queues_deactivate_if_empty(struct run_queue *run_queue, struct port_tenant *tenant)
{
    if (list_is_empty(&run_queue->jobs))
        fair_sleep(&run_queue->share);
    if (unlikely(tenant->account->engine_share.parent) && !tenant->account->queued_jobs)
        fair_sleep(&tenant->account->engine_share);
    if (has_min_rate(tenant))
        run_queues_update_min_rates(tenant);
}

static struct min_rate *find_due(const struct heap *min_rates, uint64_t now_ns)
{
    return unlikely(min_rates->least) && min_rates->least->key <= now_ns
               ? container_of(min_rates->least, struct min_rate, node)
               : NULL;
}

bool run_queues_owe_minimum(const struct port *port)
{
    return find_due(&port->min_rates, port->engine->now_ns);
}

/* Returns the subtree to serve next, which has work. */
static struct fair_node *choose_subtree(struct port *port, struct run_queues_choice *choice)
{
    struct min_rate *min_rate = find_due(&port->min_rates, port->engine->now_ns);
    struct fair_node **root = port->roots;

    if (likely(!min_rate)) {
        while (!fair_has_work(*root))
            root++;
        return *root;
    }

    struct port_account *account = container_of(min_rate, struct port_account, min_rate);
    uint32_t best = QOS_CLASSES;
    for (uint32_t i = 0; i < QOS_CLASSES; i++) {
        if (fair_has_work(&account->shares[i]) &&
            (best == QOS_CLASSES || port->classes[i].rank > port->classes[best].rank))
            best = i;
    }
    choice->is_out_of_turn = true;
    return &account->shares[best];
}

struct run_queues_choice run_queues_choose(struct port *port, struct port_account *preferred)
{
    struct run_queues_choice choice = {0};
    struct run_queue *run_queue =
        container_of(fair_next(choose_subtree(port, &choice)), struct run_queue, share);

    if (unlikely(preferred) && !choice.is_out_of_turn) {
        struct fair_node *share = &preferred->shares[run_queue->class];

        choice.is_out_of_turn = fair_has_work(share) && run_queue->share.parent != share;
        if (choice.is_out_of_turn)
            run_queue = container_of(fair_next(share), struct run_queue, share);
    }
    choice.job = list_first(&run_queue->jobs, struct job, link);

    struct min_rate *min_rate =
        find_due(&choice.job->tenant->account->min_rates, port->engine->now_ns);
    if (likely(!min_rate))
        return choice;
    run_queue = &container_of(min_rate, struct port_tenant, min_rate)->run_queues[run_queue->class];
    if (list_is_empty(&run_queue->jobs))
        return choice;
    return (struct run_queues_choice){list_first(&run_queue->jobs, struct job, link), true};
}

bool run_queues_have_other_tenants(const struct port_tenant *tenant)
{
    return tenant->port->queued_jobs > tenant->queued_jobs;
}

/* Service beyond the minimum rate does not count as debt against the minimum. */
static void charge_min_rate(struct min_rate *min_rate, struct heap *min_rates, uint64_t size,
                            uint64_t now_ns)
{
    min_rate->bucket.ready_ns = min_u64(min_rate->bucket.ready_ns, now_ns);
    bucket_take(&min_rate->bucket, size, now_ns);
    if (!heap_holds(&min_rate->node))
        return;
    heap_remove(min_rates, &min_rate->node);
    min_rate->node.key = min_rate->bucket.ready_ns;
    heap_insert(min_rates, &min_rate->node);
}

void run_queues_charge(const struct run_queues_choice *choice, struct run_queue *run_queue,
                       uint64_t cost_ns, uint64_t size_bytes)
{
    struct port_tenant *tenant = choice->job->tenant;
    struct port *port = tenant->port;

    (unlikely(choice->is_out_of_turn) ? fair_charge_out_of_turn : fair_charge)(&run_queue->share,
                                                                               cost_ns);
    if (!has_min_rate(tenant))
        return;
    /*
     * Charge at least the bytes that the port could have moved in that time. Otherwise a tenant
     * with small requests would need all of the port's time to reach its minimum.
     */
    size_bytes = max_u64(size_bytes, (double)cost_ns * (double)port->capacity_bps / (8.0 * SECOND));
    charge_min_rate(&tenant->min_rate, &tenant->account->min_rates, size_bytes,
                    port->engine->now_ns);
    charge_min_rate(&tenant->account->min_rate, &port->min_rates, size_bytes, port->engine->now_ns);
}
