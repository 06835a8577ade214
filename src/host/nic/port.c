#include "host/nic/port.h"

#include "host/nic/engine.h"
#include "host/nic/run_queues.h"
#include "params/qos.h"

/* How a turn is cut. Between pieces the engine looks for new work, which ends the turn. */
struct quantum {
    uint32_t piece_bytes;
    uint64_t piece_ns;     /* It is smaller on a machine that would take longer over it. */
    uint64_t wire_ns;      /* A piece is on the wire for this long, and cannot be interrupted. */
    uint64_t contested_ns; /* A turn's length while another tenant is waiting. */
};

#define LONGEST_TURN_NS (20 * MICROSECOND)
/* A packet cannot interrupt a turn, since looking for one takes a system call. */
#define UNWATCHED_TURN_NS (6 * MICROSECOND)

static const struct quantum fine = {
    .piece_bytes = 32 * KIB, .piece_ns = 1000, .wire_ns = 800, .contested_ns = 1500};
/* Tenants that share a core take a context switch for each hop, which hides a longer piece. */
static const struct quantum crowded = {
    .piece_bytes = 40 * KIB, .piece_ns = 1000, .wire_ns = 800, .contested_ns = 4000};
static const struct quantum coarse = {.piece_bytes = 128 * KIB,
                                      .piece_ns = LONGEST_TURN_NS,
                                      .wire_ns = LONGEST_TURN_NS,
                                      .contested_ns = LONGEST_TURN_NS};

/* Unless the isolation is `engine`, a QP's turn is one whole message or this many small ones. */
#define UNISOLATED_RUN 32
/* A backlogged wire makes up for this much of the engine's lateness. */
#define WIRE_CATCH_UP_NS MILLISECOND
/* Work that misses every cache can take this many times its estimate. More means a lost core. */
#define WORST_SLOWDOWN 128
#define TURN_OVERHEAD_NS 250
/* A tenant's slowness goes this part of the way toward a turn's, which counts up to so many times
 * it. */
#define SLOWDOWN_GAIN 0.125
#define SLOWDOWN_MAX_STEP 4
/* The engine can be counted on for half of the speed that it was calibrated at. */
#define SURE_BITS_PER_BYTE 4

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
        .capacity_bps =
            stricter(device->link_rate_bps, engine->work_per_ns * SURE_BITS_PER_BYTE * SECOND),
    };
    list_init(&port->sensitive);
    if (device->link_rate_bps)
        port->wire_ns_per_byte = 8.0 * SECOND / (double)device->link_rate_bps;
    for (uint32_t i = 0; i < QOS_CLASSES; i++) {
        run_queue_init(&port->classes[i].common, &port->classes[i].share, i);
        limiter_init(&port->classes[i].limiter, engine);
    }
    run_queues_set_classes(port, &qos);
}

void port_account_init(struct port_account *account, struct port *port)
{
    *account = (struct port_account){0};
    limiter_init(&account->limiter, port->engine);
    for (uint32_t i = 0; i < QOS_CLASSES; i++) {
        fair_init(&account->shares[i], &port->classes[i].share, 1);
        fair_init(&account->class_limit_queues[i], &port->classes[i].limiter.waiting, 1);
    }
}

void port_tenant_init(struct port_tenant *tenant, struct port *port, struct port_account *account,
                      const char *name)
{
    *tenant = (struct port_tenant){.port = port, .account = account, .name = name, .slowdown = 1};
    list_init(&tenant->contexts);
    list_init(&tenant->sensitive_link);
    limiter_init(&tenant->limiter, port->engine);
    wait_queue_init(&tenant->own_limit_queue, &tenant->limiter.waiting);
    wait_queue_init(&tenant->account_limit_queue, &account->limiter.waiting);
    for (uint32_t i = 0; i < QOS_CLASSES; i++) {
        run_queue_init(&tenant->run_queues[i], &account->shares[i], i);
        wait_queue_init(&tenant->class_limit_queues[i], &account->class_limit_queues[i]);
    }
}

static void set_rates(const struct port *port, const struct terms *terms, struct min_rate *min_rate,
                      struct heap *min_rates, struct limiter *limiter)
{
    bool is_gated = !port_is_isolated(port) && port->description.isolation != ISOLATION_OFF;

    heap_remove(min_rates, &min_rate->place);
    bucket_set_rate(&min_rate->bucket, port_is_isolated(port) ? terms->values[TERM_MIN_RATE] : 0,
                    port->engine->now_ns);
    /* A gate cannot recall what it has posted; and its chunks would pass for messages. */
    limiter_set(limiter, terms->values[TERM_MAX_RATE],
                is_gated ? 0 : terms->values[TERM_MAX_MESSAGE_RATE]);
}

void port_account_set_terms(struct port_account *account, struct port *port,
                            const struct terms *terms)
{
    account->terms = *terms;
    for (uint32_t i = 0; i < QOS_CLASSES; i++)
        account->shares[i].weight = account->class_limit_queues[i].weight = terms_weight(terms);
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

    list_init(&jobs);
    while (port->queued_jobs) {
        struct job *job = run_queues_choose(port).job;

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
        limiter_set(&port->classes[i].limiter, qos->max_rates_bps[i], 0);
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

bool port_has_other_sensitive_tenant(const struct port_tenant *tenant)
{
    const struct list *sensitive = &tenant->port->sensitive;

    return port_is_isolated(tenant->port) && !list_is_empty(sensitive) &&
           (sensitive->next != &tenant->sensitive_link ||
            sensitive->previous != &tenant->sensitive_link);
}

bool port_has_sensitive_third_tenant(const struct port_tenant *tenant,
                                     const struct port_tenant *peer)
{
    if (!port_is_isolated(tenant->port))
        return false;
    list_for_each (other, &tenant->port->sensitive, struct port_tenant, sensitive_link) {
        if (other != tenant && other != peer)
            return true;
    }
    return false;
}

void port_tenant_count_held(struct port_tenant *tenant)
{
    uint64_t now_ns = tenant->port->engine->now_ns;

    if (now_ns <= tenant->held_since_ns)
        return;
    if (tenant->queued_jobs | tenant->throttled_jobs) {
        tenant->counters.held_ns += now_ns - tenant->held_since_ns;
        tenant->counters.capped_ns += tenant->queued_jobs ? 0 : now_ns - tenant->held_since_ns;
    }
    tenant->held_since_ns = now_ns;
}

__attribute__((noinline)) bool job_wake(struct job *job)
{
    struct port *port = job->tenant->port;

    if (list_is_linked(&job->link))
        return false;
    /* An idle wire saves up nothing. */
    if (port->wire_ns_per_byte && port_ready_ns(port) == NEVER)
        port->wire_free_ns = max_u64(port->wire_free_ns, port->engine->now_ns);
    port_tenant_count_held(job->tenant);
    run_queues_add(job);
    port->engine->woken = job;
    return true;
}

void job_bill_outside_turn(struct job *job, uint64_t cost_ns)
{
    cost_ns = min_u64(cost_ns, LONGEST_TURN_NS);
    fair_charge(&job->run_queue->share, cost_ns);
    job->tenant->counters.service_ns += cost_ns;
}

void job_cancel(struct job *job)
{
    rate_limits_withdraw(job);
    if (!list_is_linked(&job->link))
        return;
    run_queues_remove(job);
    run_queues_deactivate_if_empty(job->run_queue, job->tenant);
}

static const struct quantum *choose_quantum(struct port *port)
{
    if (!port_is_isolated(port) || list_is_empty(&port->sensitive))
        return &coarse;
    /* A class also lapses by silence. Looking at one tenant a turn finds that soon enough. */
    port_tenant_update_class(list_first(&port->sensitive, struct port_tenant, sensitive_link));
    return port->engine->page->crowded ? &crowded : &fine;
}

static void open_turn(struct port *port, const struct port_tenant *tenant, struct turn *turn)
{
    struct engine *engine = port->engine;
    const struct quantum *quantum = choose_quantum(port);
    bool isolated = port_is_isolated(port);
    uint64_t length_ns = LONGEST_TURN_NS;
    float speed = isolated ? 1 / tenant->slowdown : 1;
    uint64_t piece_work = min_u64(quantum->piece_bytes, quantum->piece_ns * engine->work_per_ns);
    uint32_t piece_bytes = align_up((uint32_t)((float)piece_work * speed), SMALLEST_PIECE_BYTES);

    if (isolated && run_queues_have_other_tenants(tenant))
        length_ns = quantum->contested_ns;
    else if (port->link && port_has_other_sensitive_tenant(tenant))
        length_ns = UNWATCHED_TURN_NS;

    *turn = (struct turn){
        .piece_bytes = piece_bytes,
        .next_check = piece_bytes,
        .work_limit = (float)(length_ns * engine->work_per_ns) * speed,
        .wire_limit_bytes = UINT64_MAX,
        .run_limit = isolated ? UINT64_MAX : UNISOLATED_RUN * WORK_PER_REQUEST,
        .interrupt = isolated ? &engine->poller : NULL,
    };
    if (port->wire_ns_per_byte)
        turn_limit_bytes(turn, quantum->wire_ns / port->wire_ns_per_byte);
}

/* So that a tenant whose memory is cold gets turns and pieces that are as short as any other's. */
static void update_slowdown(struct port_tenant *tenant, const struct turn *turn, uint64_t engine_ns)
{
    if (turn->work < SMALLEST_PIECE_BYTES)
        return;

    float seen = ((float)engine_ns - TURN_OVERHEAD_NS) * (float)tenant->port->engine->work_per_ns /
                 (float)turn->work;
    float most = SLOWDOWN_MAX_STEP * tenant->slowdown;

    tenant->slowdown += (float)SLOWDOWN_GAIN * ((seen < 1      ? 1
                                                 : seen > most ? most
                                                               : seen) -
                                                tenant->slowdown);
}

/* Occupies the wire, and returns what the turn cost: the larger of engine time and wire time. */
static uint64_t settle_turn(struct port_tenant *tenant, const struct turn *turn, uint64_t start_ns)
{
    struct port *port = tenant->port;
    struct engine *engine = port->engine;
    uint64_t longest_ns =
        WORST_SLOWDOWN * turn->work / engine->work_per_ns + SLOWDOWN_MAX_STEP * TURN_OVERHEAD_NS;
    uint64_t engine_ns = min_u64(engine->now_ns - start_ns, longest_ns);

    update_slowdown(tenant, turn, engine_ns);
    if (!port->wire_ns_per_byte)
        return engine_ns;

    uint64_t wire_ns = (double)turn->wire_bytes * port->wire_ns_per_byte + 0.999;
    port->wire_free_ns = max_u64(port->wire_free_ns, start_ns - WIRE_CATCH_UP_NS) + wire_ns;
    return max_u64(engine_ns, wire_ns);
}

static void put_back(struct port *port, struct job *job, enum job_outcome outcome)
{
    if (outcome == JOB_WAITS)
        return;
    if (!list_is_linked(&job->link))
        run_queues_add(job);
    if (outcome == JOB_MID_MESSAGE && !port_is_isolated(port)) {
        list_remove(&job->link);
        list_prepend(&job->run_queue->jobs, &job->link);
    }
}

static bool is_throttled(const struct port *port, const struct job *job)
{
    return unlikely(limiter_is_on(&job->tenant->limiter) ||
                    limiter_is_on(&job->tenant->account->limiter) || port->has_classes ||
                    job->limiter);
}

__attribute__((noinline)) static enum job_outcome run_rate_limited(struct port *port,
                                                                   struct job *job)
{
    struct port_tenant *tenant = job->tenant;
    struct turn *turn = &port->engine->turn;
    uint32_t class = job->run_queue->class;
    struct rate_limits limits = {0};

    rate_limits_add(&limits, &tenant->limiter, &tenant->own_limit_queue);
    rate_limits_add(&limits, &tenant->account->limiter, &tenant->account_limit_queue);
    rate_limits_add(&limits, &port->classes[class].limiter, &tenant->class_limit_queues[class]);
    rate_limits_restrict(&limits, job, turn);

    enum job_outcome outcome = job->run(job);
    rate_limits_settle(&limits, job, turn, outcome);
    return outcome;
}

void port_serve(struct port *port)
{
    struct engine *engine = port->engine;
    struct turn *turn = &engine->turn;
    struct arbiter_choice choice = run_queues_choose(port);
    struct job *job = choice.job;
    struct run_queue *run_queue = job->run_queue;
    struct port_tenant *tenant = job->tenant;
    uint64_t start_ns = engine->now_ns;

    port_tenant_count_held(tenant);
    run_queues_remove(job);
    open_turn(port, tenant, turn);
    turn->class = run_queue->class;
    put_back(port, job, is_throttled(port, job) ? run_rate_limited(port, job) : job->run(job));
    engine->now_ns = clock_now_ns();

    uint64_t cost_ns = settle_turn(tenant, turn, start_ns);
    run_queues_deactivate_if_empty(run_queue, tenant);
    run_queues_charge(&choice, run_queue, cost_ns, turn->wire_bytes);

    tenant->held_since_ns = max_u64(start_ns + cost_ns, engine->now_ns);
    if (turn->wire_bytes > turn->work / 2)
        engine->counters.copy_ns += engine->now_ns - start_ns;
    else
        engine->counters.request_ns += engine->now_ns - start_ns;
    tenant->counters.service_ns += cost_ns;
    tenant->counters.requests += turn->requests;
    tenant->counters.request_bytes += turn->wire_bytes - turn->extra_bytes;
    if (turn->requests) {
        classifier_observe(&tenant->classifier, turn->requests, turn->requested_bytes,
                           tenant->queued_jobs == 0, engine->now_ns);
        port_tenant_update_class(tenant);
    }
}
