#include "host/nic/port.h"

#include "host/nic/engine.h"

/* How a turn is cut. Between pieces the engine looks for new work, which ends the turn. */
struct grain {
    uint32_t piece_bytes;
    uint64_t wire_ns;      /* A piece is on the wire for this long, and cannot be interrupted. */
    uint64_t contested_ns; /* A turn's length while another tenant is waiting. */
};

#define LONGEST_TURN_NS (20 * MICROSECOND)
/* A packet cannot interrupt a turn, since looking for one takes a system call. */
#define UNWATCHED_TURN_NS (6 * MICROSECOND)

static const struct grain fine = {.piece_bytes = 32 * KIB, .wire_ns = 800, .contested_ns = 1500};
/* Tenants that share a core take a context switch for each hop, which hides a longer piece. */
static const struct grain crowded = {
    .piece_bytes = 112 * KIB, .wire_ns = 800, .contested_ns = 1500};
static const struct grain coarse = {
    .piece_bytes = 128 * KIB, .wire_ns = LONGEST_TURN_NS, .contested_ns = LONGEST_TURN_NS};

/* Unless the isolation is `engine`, a QP's turn is one whole message or this many small ones. */
#define UNISOLATED_RUN 32
/* A backlogged wire makes up for this much of the engine's lateness. */
#define WIRE_CATCH_UP_NS MILLISECOND
/* A turn is billed as measured, up to this many times its estimate: more means a lost core. */
#define BILLING_CAP 4
#define TURN_OVERHEAD_NS 250

void port_init(struct port *port, struct engine *engine, const struct device_description *device)
{
    *port = (struct port){
        .engine = engine, .description = *device, .largest_mtu_bytes = device->traits.mtu_bytes};
    fair_init(&port->accounts, NULL, 1);
    list_init(&port->in_turn);
    list_init(&port->sensitive);
    if (device->link_rate_bps)
        port->wire_ns_per_byte = 8.0 * SECOND / (double)device->link_rate_bps;
}

void port_account_init(struct port_account *account, struct port *port)
{
    *account = (struct port_account){0};
    fair_init(&account->share, &port->accounts, 1);
}

void port_tenant_init(struct port_tenant *tenant, struct port *port, struct port_account *account,
                      const char *name)
{
    *tenant = (struct port_tenant){.port = port, .account = account, .name = name};
    fair_init(&tenant->share, &account->share, 1);
    list_init(&tenant->jobs);
    list_init(&tenant->contexts);
    list_init(&tenant->sensitive_link);
}

void port_tenant_review(struct port_tenant *tenant)
{
    struct port *port = tenant->port;
    enum load_class class = classifier_class(&tenant->classifier, port->engine->now_ns);

    if (!class_is_sensitive(class) || tenant->held.contexts == 0)
        list_remove(&tenant->sensitive_link);
    else if (!list_is_linked(&tenant->sensitive_link))
        list_append(&port->sensitive, &tenant->sensitive_link);
}

bool port_has_sensitive_rival(const struct port_tenant *tenant)
{
    const struct list *sensitive = &tenant->port->sensitive;

    return port_is_isolated(tenant->port) && !list_is_empty(sensitive) &&
           (sensitive->next != &tenant->sensitive_link ||
            sensitive->previous != &tenant->sensitive_link);
}

static void enqueue(struct job *job)
{
    struct port_tenant *tenant = job->tenant;
    struct port *port = tenant->port;

    tenant->queued_jobs++;
    if (port_is_isolated(port)) {
        list_append(&tenant->jobs, &job->link);
        fair_wake(&tenant->share);
    } else {
        list_append(&port->in_turn, &job->link);
    }
}

bool job_wake(struct job *job)
{
    struct port *port = job->tenant->port;

    if (list_is_linked(&job->link))
        return false;
    /* An idle wire saves up nothing. */
    if (port->wire_ns_per_byte && port_ready_ns(port) == NEVER)
        port->wire_free_ns = max_u64(port->wire_free_ns, port->engine->now_ns);
    enqueue(job);
    return true;
}

void job_cancel(struct job *job)
{
    if (!list_is_linked(&job->link))
        return;
    list_remove(&job->link);
    if (--job->tenant->queued_jobs == 0)
        fair_sleep(&job->tenant->share);
}

static const struct grain *choose_grain(struct port *port)
{
    if (!port_is_isolated(port) || list_is_empty(&port->sensitive))
        return &coarse;
    /* A class also lapses by silence. Looking at one tenant a turn finds that soon enough. */
    port_tenant_review(list_first(&port->sensitive, struct port_tenant, sensitive_link));
    return port->engine->page->crowded ? &crowded : &fine;
}

static void open_turn(struct port *port, const struct port_tenant *tenant, struct turn *turn)
{
    struct engine *engine = port->engine;
    const struct grain *grain = choose_grain(port);
    bool isolated = port_is_isolated(port);
    uint64_t length_ns = LONGEST_TURN_NS;

    if (isolated && fair_has_rivals(&tenant->share))
        length_ns = grain->contested_ns;
    else if (port->link && port_has_sensitive_rival(tenant))
        length_ns = UNWATCHED_TURN_NS;

    *turn = (struct turn){
        .piece_bytes = grain->piece_bytes,
        .work_limit = length_ns * engine->work_per_ns,
        .wire_limit_bytes = UINT64_MAX,
        .run_limit = isolated ? UINT64_MAX : UNISOLATED_RUN * WORK_PER_REQUEST,
        .interrupt = isolated ? &engine->lookout : NULL,
    };
    if (port->wire_ns_per_byte) {
        turn->wire_limit_bytes =
            max_u64(align_down(grain->wire_ns / port->wire_ns_per_byte, SMALLEST_PIECE_BYTES),
                    SMALLEST_PIECE_BYTES);
        turn->piece_bytes = min_u64(turn->piece_bytes, turn->wire_limit_bytes);
    }
    turn->next_review = turn->piece_bytes;
}

/* Occupies the wire, and returns what the turn cost: the larger of engine time and wire time. */
static uint64_t settle_turn(struct port *port, const struct turn *turn, uint64_t start_ns)
{
    struct engine *engine = port->engine;
    uint64_t estimate_ns = turn->work / engine->work_per_ns + TURN_OVERHEAD_NS;
    uint64_t engine_ns = min_u64(engine->now_ns - start_ns, BILLING_CAP * estimate_ns);

    if (!port->wire_ns_per_byte)
        return engine_ns;

    uint64_t wire_ns = (double)turn->wire_bytes * port->wire_ns_per_byte + 0.999;
    port->wire_free_ns = max_u64(port->wire_free_ns, start_ns - WIRE_CATCH_UP_NS) + wire_ns;
    return max_u64(engine_ns, wire_ns);
}

static struct job *take_next_job(struct port *port)
{
    struct list *queue = &port->in_turn;

    if (port_is_isolated(port))
        queue = &container_of(fair_next(&port->accounts), struct port_tenant, share)->jobs;

    struct job *job = list_first(queue, struct job, link);
    list_remove(&job->link);
    job->tenant->queued_jobs--;
    return job;
}

static void put_back(struct port *port, struct job *job, enum job_outcome outcome)
{
    if (outcome == JOB_WAITS)
        return;
    if (!list_is_linked(&job->link))
        enqueue(job);
    if (outcome == JOB_MID_MESSAGE && !port_is_isolated(port)) {
        list_remove(&job->link);
        list_prepend(&port->in_turn, &job->link);
    }
}

void port_serve(struct port *port)
{
    struct engine *engine = port->engine;
    struct turn *turn = &engine->turn;
    struct job *job = take_next_job(port);
    struct port_tenant *tenant = job->tenant;
    uint64_t start_ns = engine->now_ns;

    open_turn(port, tenant, turn);
    put_back(port, job, job->run(job));
    engine->now_ns = clock_now_ns();

    uint64_t cost_ns = settle_turn(port, turn, start_ns);
    bool drained = tenant->queued_jobs == 0;
    if (drained)
        fair_sleep(&tenant->share);
    fair_charge(&tenant->share, cost_ns);

    tenant->counters.service_ns += cost_ns;
    tenant->counters.requests += turn->requests;
    tenant->counters.request_bytes += turn->wire_bytes - turn->extra_bytes;
    if (turn->requests) {
        classifier_observe(&tenant->classifier, turn->requests, turn->requested_bytes, drained,
                           engine->now_ns);
        port_tenant_review(tenant);
    }
}
