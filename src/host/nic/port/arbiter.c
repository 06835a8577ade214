/*
 * How a turn is sized. The quantum gives the turn's length and the size of its pieces. The arbiter
 * uses a small quantum while a latency-sensitive tenant is on any port of the engine, and a large
 * quantum otherwise. The turn is also shorter while another tenant has work queued. Lengths are
 * times, but a job counts work (engine/turn.h), so they are converted at the engine's calibrated
 * speed. That speed is divided by the tenant's `slowdown`, a moving average of measured time over
 * estimated time. A tenant whose memory is cold therefore gets less work in a turn, and its turns
 * last no longer than another tenant's.
 *
 * How a turn is charged. The estimate only bounds a turn. The charge is the time that the clock
 * shows afterwards or, on a port with a link rate, the time for which the turn's bytes occupy the
 * wire, whichever is greater. So a tenant pays for cache misses, system calls and tiny requests as
 * well as for bytes. The charge advances the tenant and its account in the fair queue
 * (run_queues.h).
 *
 * Unless the port's isolation is `engine`, a QP keeps the head of its queue until its message ends,
 * as on an ordinary NIC. New work then interrupts a turn only if the port shares the engine with a
 * port under `engine`.
 */
#include "host/nic/port/arbiter.h"

/* The lengths of a turn and of its pieces. */
struct quantum {
    uint32_t piece_bytes;
    /*
     * A piece is smaller than `piece_bytes` if the machine would take longer than this to copy it.
     */
    uint64_t piece_ns;
    uint64_t wire_ns;      /* With a link rate, a turn occupies the wire for about this long. */
    uint64_t contended_ns; /* A turn's length while another tenant is waiting. */
};

/*
 * The length of a turn while a latency-sensitive tenant may be waiting for a packet. A packet
 * cannot interrupt a turn, because polling for packets takes a system call.
 */
#define NETWORK_TURN_NS (6 * MICROSECOND)

static const struct quantum fine = {
    .piece_bytes = 32 * KIB, .piece_ns = 1000, .wire_ns = 800, .contended_ns = 1500};
/* Tenants that share a core pay a context switch for each message, which hides a longer piece. */
static const struct quantum crowded = {
    .piece_bytes = 40 * KIB, .piece_ns = 1000, .wire_ns = 800, .contended_ns = 4000};
static const struct quantum coarse = {.piece_bytes = 128 * KIB,
                                      .piece_ns = LONGEST_TURN_NS,
                                      .wire_ns = LONGEST_TURN_NS,
                                      .contended_ns = LONGEST_TURN_NS};

/*
 * Unless the isolation is `engine`, a QP's turn is one whole message or this many small messages.
 */
#define UNISOLATED_REQUESTS 32
/*
 * Work that misses every cache can take this many times its estimate. If a turn took longer, the
 * engine was descheduled, and the tenant is not charged for the excess.
 */
#define WORST_SLOWDOWN 128
#define TURN_OVERHEAD_NS 250
/*
 * The gain of the moving average of a tenant's slowdown. One turn's sample is capped at
 * SLOWDOWN_MAX_STEP times the average.
 */
#define SLOWDOWN_GAIN 0.125
#define SLOWDOWN_MAX_STEP 4

/* A request can wait for a turn on its way in and on its way out, and so can its reply. */
static bool target_allows_long_turns(const struct port *port)
{
    return atomic_load_explicit(&port->engine->latency_target_ns, memory_order_relaxed) >=
           2 * port->model.delay_ns + 4 * LONGEST_TURN_NS;
}

static const struct quantum *choose_quantum(const struct port *port, bool has_sensitive)
{
    if (!has_sensitive || target_allows_long_turns(port))
        return &coarse;
    return port->engine->page->is_oversubscribed ? &crowded : &fine;
}

static void start_turn(struct port *port, const struct port_tenant *tenant, struct turn *turn)
{
    struct engine *engine = port->engine;
    bool has_sensitive = port_check_sensitive(port);
    const struct quantum *quantum =
        choose_quantum(port, has_sensitive || port->others.have_sensitive_tenant);
    /* A port without isolation must still not keep the engine from a port that has isolation. */
    bool isolated = port_is_isolated(port) || port->others.share_the_engine;
    uint64_t length_ns = LONGEST_TURN_NS;
    float speed = isolated ? 1 / tenant->slowdown : 1;
    uint64_t piece_work = min_u64(quantum->piece_bytes, quantum->piece_ns * engine->work_per_ns);
    uint32_t piece_bytes = align_up((uint32_t)((float)piece_work * speed), SMALLEST_PIECE_BYTES);

    if (isolated && (run_queues_have_other_tenants(tenant) || port->others.have_work))
        length_ns = quantum->contended_ns;
    else if (port->link && port_has_other_sensitive_tenant(tenant))
        length_ns = NETWORK_TURN_NS;

    *turn = (struct turn){
        .piece_bytes = piece_bytes,
        .next_check = piece_bytes,
        .work_limit = (float)(length_ns * engine->work_per_ns) * speed,
        .wire_limit_bytes = UINT64_MAX,
        .wire_limit_ns = choose_quantum(port, has_sensitive)->wire_ns,
        .new_request_limit =
            port_is_isolated(port) ? UINT64_MAX : UNISOLATED_REQUESTS * WORK_PER_REQUEST,
        .interrupt = isolated ? &engine->poller : NULL,
    };
    if (port->wire_ns_per_byte)
        turn_limit_bytes(turn, turn->wire_limit_ns / port->wire_ns_per_byte);
}

/* Compares the turn's measured time with its estimate. A very short turn is too noisy to count. */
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

/* Returns the engine's time that a turn is charged for. */
static uint64_t measure_turn(const struct engine *engine, uint64_t start_ns)
{
    uint64_t longest_ns = WORST_SLOWDOWN * engine->turn.work / engine->work_per_ns +
                          SLOWDOWN_MAX_STEP * TURN_OVERHEAD_NS;

    return min_u64(engine->now_ns - start_ns, longest_ns);
}

/* Updates the wire's schedule. Returns the time for which the turn occupies the wire. */
static uint64_t occupy_wire(struct port *port, const struct turn *turn, uint64_t start_ns)
{
    if (!port->has_wire)
        return 0;

    uint64_t wire_ns =
        max_double((double)turn->wire_bytes * port->wire_ns_per_byte, turn->message_ns) +
        (double)turn->stall_ns + 0.999;
    port->wire_free_ns = max_u64(port->wire_free_ns, start_ns - WIRE_CATCH_UP_NS) + wire_ns;
    return wire_ns;
}

static void requeue(struct port *port, struct job *job, enum job_outcome outcome)
{
    if (outcome == JOB_SLEEPS)
        return;
    if (!list_is_linked(&job->link))
        run_queues_add(job);
    if (outcome == JOB_MID_MESSAGE && !port_is_isolated(port))
        run_queues_move_to_head(job);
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

uint64_t arbiter_serve(struct port *port, struct run_queues_choice choice)
{
    struct engine *engine = port->engine;
    struct turn *turn = &engine->turn;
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

    uint64_t engine_ns = measure_turn(engine, start_ns);
    uint64_t cost_ns = max_u64(engine_ns, occupy_wire(port, turn, start_ns));
    update_slowdown(tenant, turn, engine_ns);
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
    return engine_ns;
}
