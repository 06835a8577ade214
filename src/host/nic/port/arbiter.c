#include "host/nic/port/arbiter.h"

#include "host/nic/port/run_queues.h"

/* How a turn is cut. Between pieces the engine looks for new work, which ends the turn. */
struct quantum {
    uint32_t piece_bytes;
    uint64_t piece_ns;     /* It is smaller on a machine that would take longer over it. */
    uint64_t wire_ns;      /* A piece is on the wire for this long, and cannot be interrupted. */
    uint64_t contended_ns; /* A turn's length while another tenant is waiting. */
};

/* A packet cannot interrupt a turn, since looking for one takes a system call. */
#define NETWORK_TURN_NS (6 * MICROSECOND)

static const struct quantum fine = {
    .piece_bytes = 32 * KIB, .piece_ns = 1000, .wire_ns = 800, .contended_ns = 1500};
/* Tenants that share a core take a context switch for each hop, which hides a longer piece. */
static const struct quantum crowded = {
    .piece_bytes = 40 * KIB, .piece_ns = 1000, .wire_ns = 800, .contended_ns = 4000};
static const struct quantum coarse = {.piece_bytes = 128 * KIB,
                                      .piece_ns = LONGEST_TURN_NS,
                                      .wire_ns = LONGEST_TURN_NS,
                                      .contended_ns = LONGEST_TURN_NS};

/* Unless the isolation is `engine`, a QP's turn is one whole message or this many small ones. */
#define UNISOLATED_REQUESTS 32
/* A backlogged wire makes up for this much of the engine's lateness. */
#define WIRE_CATCH_UP_NS MILLISECOND
/* Work that misses every cache can take this many times its estimate. More means a lost core. */
#define WORST_SLOWDOWN 128
#define TURN_OVERHEAD_NS 250
/* A tenant's slowness goes this part of the way toward a turn's, which counts up to so many times
 * it. */
#define SLOWDOWN_GAIN 0.125
#define SLOWDOWN_MAX_STEP 4

static const struct quantum *choose_quantum(struct port *port)
{
    if (!port_is_isolated(port) || list_is_empty(&port->sensitive))
        return &coarse;
    /* A class also lapses by silence. Looking at one tenant a turn finds that soon enough. */
    port_tenant_update_class(list_first(&port->sensitive, struct port_tenant, sensitive_link));
    return port->engine->page->crowded ? &crowded : &fine;
}

static void start_turn(struct port *port, const struct port_tenant *tenant, struct turn *turn)
{
    struct engine *engine = port->engine;
    const struct quantum *quantum = choose_quantum(port);
    bool isolated = port_is_isolated(port);
    uint64_t length_ns = LONGEST_TURN_NS;
    float speed = isolated ? 1 / tenant->slowdown : 1;
    uint64_t piece_work = min_u64(quantum->piece_bytes, quantum->piece_ns * engine->work_per_ns);
    uint32_t piece_bytes = align_up((uint32_t)((float)piece_work * speed), SMALLEST_PIECE_BYTES);

    if (isolated && run_queues_have_other_tenants(tenant))
        length_ns = quantum->contended_ns;
    else if (port->link && port_has_other_sensitive_tenant(tenant))
        length_ns = NETWORK_TURN_NS;

    *turn = (struct turn){
        .piece_bytes = piece_bytes,
        .next_check = piece_bytes,
        .work_limit = (float)(length_ns * engine->work_per_ns) * speed,
        .wire_limit_bytes = UINT64_MAX,
        .new_request_limit = isolated ? UINT64_MAX : UNISOLATED_REQUESTS * WORK_PER_REQUEST,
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

    float measured = ((float)engine_ns - TURN_OVERHEAD_NS) *
                     (float)tenant->port->engine->work_per_ns / (float)turn->work;
    float ceiling = SLOWDOWN_MAX_STEP * tenant->slowdown;

    tenant->slowdown += (float)SLOWDOWN_GAIN * ((measured < 1         ? 1
                                                 : measured > ceiling ? ceiling
                                                                      : measured) -
                                                tenant->slowdown);
}

/* Occupies the wire, and returns what the turn cost: the larger of engine time and wire time. */
static uint64_t finish_turn(struct port_tenant *tenant, const struct turn *turn, uint64_t start_ns)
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

static void requeue(struct port *port, struct job *job, enum job_outcome outcome)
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

static bool has_rate_limit(const struct port *port, const struct job *job)
{
    return unlikely(rate_limiter_is_on(&job->tenant->limiter) ||
                    rate_limiter_is_on(&job->tenant->account->limiter) || port->has_classes ||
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
    rate_limits_charge(&limits, job, turn, outcome);
    return outcome;
}

void arbiter_serve(struct port *port)
{
    struct engine *engine = port->engine;
    struct turn *turn = &engine->turn;
    struct run_queues_choice choice = run_queues_choose(port);
    struct job *job = choice.job;
    struct run_queue *run_queue = job->run_queue;
    struct port_tenant *tenant = job->tenant;
    uint64_t start_ns = engine->now_ns;

    port_tenant_count_held(tenant);
    run_queues_remove(job);
    start_turn(port, tenant, turn);
    turn->class = run_queue->class;
    requeue(port, job, has_rate_limit(port, job) ? run_rate_limited(port, job) : job->run(job));
    engine->now_ns = clock_now_ns();

    uint64_t cost_ns = finish_turn(tenant, turn, start_ns);
    run_queues_deactivate_if_empty(run_queue, tenant);
    run_queues_charge(&choice, run_queue, cost_ns, turn->wire_bytes);

    tenant->held_since_ns = max_u64(start_ns + cost_ns, engine->now_ns);
    if (turn->wire_bytes > turn->work / 2)
        engine->counters.copy_ns += engine->now_ns - start_ns;
    else
        engine->counters.request_ns += engine->now_ns - start_ns;
    tenant->counters.service_ns += cost_ns;
    tenant->counters.requests += turn->requests;
    tenant->counters.request_bytes += turn->wire_bytes - turn->unmetered_bytes;
    if (turn->requests) {
        classifier_observe(&tenant->classifier, turn->requests, turn->requested_bytes,
                           tenant->queued_jobs == 0, engine->now_ns);
        port_tenant_update_class(tenant);
    }
}
