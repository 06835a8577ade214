#include "host/nic/lanes.h"

#include "host/nic/engine.h"

/* Weights among classes that are not strict, in tenths of a percent. */
#define WEIGHT_PER_PERCENT 10
#define VENDOR_WEIGHT (100 * WEIGHT_PER_PERCENT / QOS_CLASSES)

/* In the order of precedence. Classes that share the rest go by their weights. */
static void rank_classes(struct port *port)
{
    for (uint32_t i = 0; i < QOS_CLASSES; i++) {
        struct traffic_class *class = &port->classes[i];

        class->rank = class->share.parent ? class->share.weight : UINT16_MAX + i;
    }
}

void lanes_arrange(struct port *port, const struct qos *qos)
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
        /* A class that is alone needs no queue above it. */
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

uint32_t lanes_classify(const struct job *job)
{
    const struct port *port = job->tenant->port;
    const struct terms *terms = &job->tenant->account->terms;
    bool by_dscp = port->qos.trust == TRUST_DSCP;
    uint32_t best = QOS_CLASSES;

    if (likely(!port->has_classes))
        return 0;
    for (uint64_t marks = by_dscp ? marking_bend_dscps(terms, job->dscps)
                                  : marking_bend_sls(terms, job->sls);
         marks; marks &= marks - 1) {
        uint32_t mark = __builtin_ctzll(marks);
        uint32_t class = port->qos.class_of_priority[by_dscp ? port->qos.priority_of_dscp[mark]
                                                             : mark % QOS_PRIORITIES];

        if (best == QOS_CLASSES || port->classes[class].rank > port->classes[best].rank)
            best = class;
    }
    return best;
}

/* Queues a floor while its owner has work. Nothing is saved up meanwhile. */
static void review_floor(struct floor *floor, struct heap *floors, bool has_work, uint64_t now_ns)
{
    if (!has_work || !floor->bucket.rate_bps) {
        heap_remove(floors, &floor->place);
    } else if (!heap_holds(&floor->place)) {
        floor->place.key = floor->bucket.ready_ns = max_u64(floor->bucket.ready_ns, now_ns);
        heap_insert(floors, &floor->place);
    }
}

void lanes_review_floors(struct port_tenant *tenant)
{
    struct port_account *account = tenant->account;
    struct port *port = tenant->port;

    review_floor(&tenant->floor, &account->floors, tenant->queued_jobs, port->engine->now_ns);
    review_floor(&account->floor, &port->floors, account->queued_jobs, port->engine->now_ns);
}

static bool has_floor(const struct port_tenant *tenant)
{
    return unlikely(tenant->floor.bucket.rate_bps | tenant->account->floor.bucket.rate_bps);
}

void lanes_add(struct job *job)
{
    struct port_tenant *tenant = job->tenant;
    struct port *port = tenant->port;
    uint32_t class = lanes_classify(job);

    job->lane = port_is_isolated(port) ? &tenant->lanes[class] : &port->classes[class].common;
    list_append(&job->lane->jobs, &job->link);
    fair_wake(&job->lane->share);
    tenant->queued_jobs++;
    tenant->account->queued_jobs++;
    port->queued_jobs++;
    if (has_floor(tenant))
        lanes_review_floors(tenant);
}

void lanes_remove(struct job *job)
{
    struct port_tenant *tenant = job->tenant;

    list_remove(&job->link);
    tenant->queued_jobs--;
    tenant->account->queued_jobs--;
    tenant->port->queued_jobs--;
}

void lanes_rest(struct lane *lane, struct port_tenant *tenant)
{
    if (list_is_empty(&lane->jobs))
        fair_sleep(&lane->share);
    if (has_floor(tenant))
        lanes_review_floors(tenant);
}

static struct floor *find_due(const struct heap *floors, uint64_t now_ns)
{
    return unlikely(floors->least) && floors->least->key <= now_ns
               ? container_of(floors->least, struct floor, place)
               : NULL;
}

/* The part of the tree that is served next. It has work. */
static struct fair_node *choose_branch(struct port *port, struct choice *choice)
{
    struct floor *floor = find_due(&port->floors, port->engine->now_ns);
    struct fair_node **root = port->roots;

    if (likely(!floor)) {
        while (!fair_has_work(*root))
            root++;
        return *root;
    }

    struct port_account *account = container_of(floor, struct port_account, floor);
    uint32_t best = QOS_CLASSES;
    for (uint32_t i = 0; i < QOS_CLASSES; i++) {
        if (fair_has_work(&account->shares[i]) &&
            (best == QOS_CLASSES || port->classes[i].rank > port->classes[best].rank))
            best = i;
    }
    choice->is_out_of_turn = true;
    return &account->shares[best];
}

struct choice lanes_choose(struct port *port)
{
    struct choice choice = {0};
    struct lane *lane = container_of(fair_next(choose_branch(port, &choice)), struct lane, share);

    choice.job = list_first(&lane->jobs, struct job, link);

    struct floor *floor = find_due(&choice.job->tenant->account->floors, port->engine->now_ns);
    if (likely(!floor))
        return choice;
    lane = &container_of(floor, struct port_tenant, floor)->lanes[lane->class];
    if (list_is_empty(&lane->jobs))
        return choice;
    return (struct choice){list_first(&lane->jobs, struct job, link), true};
}

bool lanes_have_rivals(const struct port_tenant *tenant)
{
    return tenant->port->queued_jobs > tenant->queued_jobs;
}

/* Service beyond the minimum is no debt against it. */
static void charge_floor(struct floor *floor, struct heap *floors, uint64_t size, uint64_t now_ns)
{
    floor->bucket.ready_ns = min_u64(floor->bucket.ready_ns, now_ns);
    bucket_take(&floor->bucket, size, now_ns);
    if (!heap_holds(&floor->place))
        return;
    heap_remove(floors, &floor->place);
    floor->place.key = floor->bucket.ready_ns;
    heap_insert(floors, &floor->place);
}

void lanes_charge(const struct choice *choice, struct lane *lane, uint64_t cost_ns,
                  uint64_t size_bytes)
{
    struct port_tenant *tenant = choice->job->tenant;
    struct port *port = tenant->port;

    (unlikely(choice->is_out_of_turn) ? fair_charge_out_of_turn : fair_charge)(&lane->share,
                                                                               cost_ns);
    if (!has_floor(tenant))
        return;
    /* A minimum is also that part of the port's time, or small requests would take all of it. */
    size_bytes = max_u64(size_bytes, (double)cost_ns * (double)port->capacity_bps / (8.0 * SECOND));
    charge_floor(&tenant->floor, &tenant->account->floors, size_bytes, port->engine->now_ns);
    charge_floor(&tenant->account->floor, &port->floors, size_bytes, port->engine->now_ns);
}
