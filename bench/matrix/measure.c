/*
 * Takes the matrix's measurements. Each victim is first measured alone. Then each attacker is
 * started once, and the victims run beside it one after another.
 *
 * No verdict is known here, so every pair gets the same samples, whatever its result.
 */
#include <errno.h>
#include <math.h>

#include "bench/matrix/load_process.h"
#include "bench/matrix/matrix.h"
#include "bench/report/plot.h"
#include "tools/common/interrupt.h"

#define POLL_NS (10 * MILLISECOND)
#define PROGRESS_TIMEOUT_NS (120 * SECOND)
/* A victim with this many times its QPs is taken to saturate the port. */
#define SATURATING_FACTOR 4
#define TIMELINE_SAMPLES 20
/* A busy machine may stall for the whole of a short sample, so a baseline gets several tries. */
#define ALONE_TRIES 4
/* A late victim's second request is due after this time, and must not be mistaken for its first. */
#define ARRIVAL_TIMEOUT_NS SECOND

/* Snapshots of the victim and its rival at one moment. */
struct pair_reading {
    struct snapshot of[SIDE_COUNT][END_COUNT];
    enum host_role hosts[SIDE_COUNT][END_COUNT];
};

static const struct deployment *deployment_of(const struct matrix *matrix)
{
    return matrix->is_measuring_control ? &matrix->control : &matrix->deployment;
}

static struct journal_key key_of(const struct matrix *matrix, enum matrix_phase phase,
                                 const char *victim, const char *attacker)
{
    return (struct journal_key){phase, victim, attacker, matrix->is_measuring_control};
}

static int read_both(struct load_process *victim, struct load_process *rival,
                     struct pair_reading *reading)
{
    int error = load_process_read(victim, reading->of[SIDE_VICTIM]);

    memcpy(reading->hosts[SIDE_VICTIM], victim->hosts, sizeof(victim->hosts));
    memcpy(reading->hosts[SIDE_ATTACKER], rival->hosts, sizeof(rival->hosts));
    return error ? error : load_process_read(rival, reading->of[SIDE_ATTACKER]);
}

static struct load_stats span_of(const struct pair_reading *from, const struct pair_reading *to,
                                 enum matrix_side side, enum load_end end)
{
    struct load_stats span = to->of[side][end].stats;

    load_stats_subtract(&span, &from->of[side][end].stats);
    return span;
}

/* Returns the number of cores that the loads kept busy, on the host where that number is larger. */
static double count_busy_cores(const struct pair_reading *from, const struct pair_reading *to)
{
    double busy[HOST_COUNT] = {0};

    for (enum matrix_side side = 0; side < SIDE_COUNT; side++) {
        for (enum load_end end = 0; end < END_COUNT; end++) {
            struct load_stats span = span_of(from, to, side, end);

            busy[to->hosts[side][end]] += load_stats_per_s(&span, span.cpu_ns) / SECOND;
        }
    }
    return fmax(busy[HOST_SENDER], busy[HOST_RECEIVER]);
}

/* The ethtool counters are taken from the host that receives the data. */
static void add_sample(struct measurement *measurement, const struct pair_reading *from,
                       const struct pair_reading *to, const struct plan *plan)
{
    enum load_end sink = plan->kinds->opcode == IBV_WR_RDMA_READ ? END_CLIENT : END_SERVER;
    const struct snapshot *before = &from->of[SIDE_VICTIM][sink],
                          *after = &to->of[SIDE_VICTIM][sink];
    struct samples *of = measurement->of;
    struct load_stats span = span_of(from, to, SIDE_VICTIM, END_CLIENT);

    samples_add(&of[SERIES_REQUESTS], load_stats_per_s(&span, span.requests));
    samples_add(&of[SERIES_BITS], 8 * load_stats_per_s(&span, span.request_bytes));
    samples_add(&of[SERIES_MEDIAN], histogram_total(&span.latencies_ns)
                                        ? histogram_quantile(&span.latencies_ns, 0.5)
                                        : INFINITY);
    if (before->has_counters && after->has_counters) {
        span = span_of(from, to, SIDE_VICTIM, sink);
        samples_add(&of[SERIES_COUNTED_BITS],
                    8 * load_stats_per_s(&span, after->counted_bytes - before->counted_bytes));
        samples_add(&of[SERIES_COUNTED_PACKETS],
                    load_stats_per_s(&span, after->counted_packets - before->counted_packets));
    }
    span = span_of(from, to, SIDE_ATTACKER, END_CLIENT);
    samples_add(&of[SERIES_RIVAL_BITS], 8 * load_stats_per_s(&span, span.request_bytes));
    samples_add(&of[SERIES_RIVAL_REQUESTS], load_stats_per_s(&span, span.requests));
    samples_add(&of[SERIES_BUSY_CORES], count_busy_cores(from, to));
}

static void note_device(struct matrix *matrix, const struct pair_reading *reading,
                        struct measurement *measurement)
{
    const struct snapshot *snapshot = &reading->of[SIDE_VICTIM][END_CLIENT];

    if (!matrix->is_measuring_control || !*matrix->victim_snapshot.device)
        matrix->victim_snapshot = *snapshot;
    measurement->of[SERIES_CORES] = samples_of((double)snapshot->cores);
}

static int take_samples(struct matrix *matrix, const struct plan *plan, struct load_process *victim,
                        struct load_process *rival, struct measurement *measurement)
{
    static const double fractions[] = PLOT_QUANTILES;
    struct pair_reading first, previous, now;
    int error = interrupt_sleep(matrix->sample_ns / 2);

    if (error || (error = read_both(victim, rival, &first)))
        return error;
    previous = first;
    for (uint64_t i = 0; i < matrix->repeats; i++, previous = now) {
        if ((error = interrupt_sleep(matrix->sample_ns)) ||
            (error = read_both(victim, rival, &now)))
            return error;
        add_sample(measurement, &previous, &now, plan);
    }

    struct load_stats whole = span_of(&first, &previous, SIDE_VICTIM, END_CLIENT);
    for (size_t i = 0; i < ARRAY_SIZE(fractions); i++)
        samples_add(&measurement->of[SERIES_QUANTILES],
                    histogram_quantile(&whole.latencies_ns, fractions[i]));
    note_device(matrix, &first, measurement);
    return 0;
}

/*
 * Takes one sample of a late victim. The pause before the victim starts lets the rival be alone.
 * The victim's snapshot in `before` is empty, so the sample covers the victim's whole life, and
 * only its latency has a meaning.
 */
static int time_arrival(struct matrix *matrix, const struct test_case *test_case,
                        struct load_process *rival, struct measurement *measurement)
{
    struct plan plan = test_case_plan(test_case);
    struct load_process victim = {0};
    struct pair_reading before, now;
    int error = read_both(&victim, rival, &before);

    if (!error && !(error = interrupt_sleep(matrix->sample_ns)))
        error = load_process_start(&victim, deployment_of(matrix), SIDE_VICTIM, test_case);

    uint64_t deadline_ns = clock_now_ns() + ARRIVAL_TIMEOUT_NS;
    while (!error && !(error = interrupt_sleep(POLL_NS)) &&
           !(error = read_both(&victim, rival, &now))) {
        if (histogram_total(&now.of[SIDE_VICTIM][END_CLIENT].stats.latencies_ns) ||
            clock_now_ns() > deadline_ns) {
            add_sample(measurement, &before, &now, &plan);
            note_device(matrix, &now, measurement);
            break;
        }
    }
    return load_process_stop(&victim, error);
}

/*
 * `rival` may be a load that was never started. A wrong payload makes the victim fail as it stops.
 */
static int measure(struct matrix *matrix, const struct test_case *test_case,
                   struct load_process *rival, struct measurement *measurement)
{
    struct plan plan = test_case_plan(test_case);
    struct load_process victim = {0};
    int error = 0;

    *measurement = (struct measurement){0};
    if (plan_is_late(&plan)) {
        for (uint64_t i = 0; !error && i < matrix->repeats; i++)
            error = time_arrival(matrix, test_case, rival, measurement);
        return error;
    }
    error = load_process_start(&victim, deployment_of(matrix), SIDE_VICTIM, test_case);
    if (!error)
        error = take_samples(matrix, &plan, &victim, rival, measurement);
    return load_process_stop(&victim, error);
}

static int only_interruption(int error)
{
    return error == -EINTR ? error : 0;
}

static int measure_alone(struct matrix *matrix, const struct test_case *victim,
                         struct journal_key name, struct measurement *measurement)
{
    int error = -ENODATA;

    if (journal_get(&matrix->journal, name, measurement))
        return 0;
    for (int tries = 0; error == -ENODATA && tries < ALONE_TRIES; tries++) {
        error = measure(matrix, victim, &(struct load_process){0}, measurement);
        if (!error && !(measurement_median(measurement, SERIES_REQUESTS) > 0))
            error = -ENODATA;
    }
    if (error == -ENODATA)
        log_line("%s completes nothing even alone; raise --sample-time", victim->name);
    if (!error)
        journal_put(&matrix->journal, name, measurement);
    return error;
}

int measure_victim(struct matrix *matrix, const struct test_case *victim)
{
    struct plan plan = test_case_plan(victim);
    struct measurement measurement;
    char arguments[2 * PLAN_MAX_ARGUMENTS_LENGTH];
    int error =
        measure_alone(matrix, victim, key_of(matrix, PHASE_ALONE, victim->name, ""), &measurement);

    if (error || plan_is_latency(&plan))
        return only_interruption(error);
    snprintf(arguments, sizeof(arguments), "%s --qps %d", victim->arguments,
             (int)plan.qps * SATURATING_FACTOR);
    return only_interruption(
        measure_alone(matrix, &(struct test_case){victim->name, arguments, victim->place},
                      key_of(matrix, PHASE_SATURATED, victim->name, ""), &measurement));
}

static uint64_t progress_of(const struct plan *plan, const struct snapshot *snapshot)
{
    return plan_stalls(plan) ? snapshot->stats.posted_requests : snapshot->stats.requests;
}

/* Waits until the attacker's progress is past `mark`. */
static int await_progress(struct load_process *process, const struct plan *plan, uint64_t mark)
{
    struct snapshot snapshots[END_COUNT];
    uint64_t deadline_ns = clock_now_ns() + PROGRESS_TIMEOUT_NS;
    int error;

    while (!(error = load_process_read(process, snapshots)) &&
           progress_of(plan, snapshots) <= mark && !(error = interrupt_sleep(POLL_NS))) {
        if (clock_now_ns() > deadline_ns)
            return child_fail(process->ends, "made no progress, so it attacked nothing");
    }
    return error;
}

/*
 * A storm is at its worst once it destroys objects too, so wait until it has created its first set.
 */
static int start_attacker(struct load_process *process, const struct matrix *matrix,
                          const struct test_case *attacker)
{
    struct plan plan = test_case_plan(attacker);
    int error = load_process_start(process, deployment_of(matrix), SIDE_ATTACKER, attacker);

    return error ? error
                 : await_progress(process, &plan,
                                  plan.storm ? plan.processes * plan.threads * plan.objects : 0);
}

/*
 * Checks that the attacker still makes progress after the last victim. A load never pauses, so it
 * has then run beside them all.
 */
static int stop_attacker(struct load_process *process, const struct test_case *attacker, int error)
{
    struct plan plan = test_case_plan(attacker);
    struct snapshot snapshots[END_COUNT];

    if (!error && !(error = load_process_read(process, snapshots)) && !plan_stalls(&plan))
        error = await_progress(process, &plan, progress_of(&plan, snapshots));
    return load_process_stop(process, error);
}

/* A victim that could not be measured alone is not measured beside attackers. */
static bool needs_measuring(const struct matrix *matrix, struct journal_key pair)
{
    struct measurement unused;

    return !journal_get(&matrix->journal, pair, &unused) &&
           journal_get(&matrix->journal, key_of(matrix, PHASE_ALONE, pair.victim, ""), &unused);
}

/* The measurements are valid only once stop_attacker() succeeds, so they go to `pending` first. */
static int attack_all(struct matrix *matrix, const struct test_case *attacker,
                      struct journal *pending)
{
    const struct case_list *victims = &matrix->chosen[SIDE_VICTIM];
    struct measurement measurement;
    struct load_process process = {0};
    int error = 0;

    for (size_t i = 0; !error && i < victims->count; i++) {
        struct journal_key name =
            key_of(matrix, PHASE_ATTACKED, victims->cases[i]->name, attacker->name);

        if (!needs_measuring(matrix, name) ||
            (!process.ends->pid && (error = start_attacker(&process, matrix, attacker))))
            continue;
        error = measure(matrix, victims->cases[i], &process, &measurement);
        if (!error)
            journal_put(pending, name, &measurement);
        else if (error != -EINTR)
            error = child_check_running(process.ends);
        matrix->pairs_timed++;
    }
    return process.ends->pid ? stop_attacker(&process, attacker, error)
                             : load_process_stop(&process, error);
}

int measure_attacker(struct matrix *matrix, const struct test_case *attacker)
{
    struct journal pending = {0};
    int error = attack_all(matrix, attacker, &pending);

    if (!error)
        journal_put_all(&matrix->journal, &pending);
    journal_close(&pending, true);
    return only_interruption(error);
}

static int sample_timeline(const struct matrix *matrix, const struct plan *plan,
                           struct load_process *victim, struct load_process *rival,
                           uint64_t start_ns, struct measurement *measurement)
{
    struct pair_reading previous, now;
    int error = read_both(victim, rival, &previous);

    for (int i = 0; !error && i < TIMELINE_SAMPLES; i++, previous = now) {
        if ((error = interrupt_sleep(matrix->sample_ns / 3)) ||
            (error = read_both(victim, rival, &now)))
            return error;
        add_sample(measurement, &previous, &now, plan);
        samples_add(&measurement->of[SERIES_TIME], (double)(clock_now_ns() - start_ns));
    }
    return error;
}

int measure_timeline(struct matrix *matrix, const struct test_case *test_case,
                     const struct test_case *attacker)
{
    struct journal_key name = key_of(matrix, PHASE_TIMELINE, test_case->name, attacker->name);
    struct plan plan = test_case_plan(test_case);
    struct load_process victim = {0}, rival = {0};
    struct measurement measurement;

    if (journal_get(&matrix->journal, name, &measurement))
        return 0;

    int error = load_process_start(&victim, &matrix->deployment, SIDE_VICTIM, test_case);
    uint64_t start_ns = clock_now_ns();
    if (!error &&
        !(error = sample_timeline(matrix, &plan, &victim, &rival, start_ns, &measurement)) &&
        !(error = load_process_start(&rival, &matrix->deployment, SIDE_ATTACKER, attacker)))
        error = sample_timeline(matrix, &plan, &victim, &rival, start_ns, &measurement);
    if (!(error = load_process_stop(&rival, error)))
        error = sample_timeline(matrix, &plan, &victim, &rival, start_ns, &measurement);
    if (!(error = load_process_stop(&victim, error)))
        journal_put(&matrix->journal, name, &measurement);
    return only_interruption(error);
}
