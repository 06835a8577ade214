/*
 * Takes the matrix's measurements. Each victim is first measured alone. Then each attacker is
 * started once, and the victims run beside it one after another.
 *
 * A miss may be caused by the machine and not by the device, so a pair that misses can be measured
 * twice more. If the threads outnumber the cores, the victim may only have lacked a core, and the
 * pair is repeated with the attacker in the background. If the pair still misses, but reaches
 * NEAR_MISS of its target, it is repeated right after new baselines.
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
/* A machine's speed can fall to this fraction between a victim's baselines and its pair. */
#define NEAR_MISS 0.25

/* Snapshots of the victim and its rival at one moment. */
struct pair_reading {
    struct snapshot of[SIDE_COUNT][END_COUNT];
};

static int read_both(struct load_process *victim, struct load_process *rival,
                     struct pair_reading *reading)
{
    int error = load_process_read(victim, reading->of[SIDE_VICTIM]);

    return error ? error : load_process_read(rival, reading->of[SIDE_ATTACKER]);
}

static struct load_stats span_of(const struct pair_reading *from, const struct pair_reading *to,
                                 enum matrix_side side, enum load_end end)
{
    struct load_stats span = to->of[side][end].stats;

    load_stats_subtract(&span, &from->of[side][end].stats);
    return span;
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
    matrix->victim_snapshot = first.of[SIDE_VICTIM][END_CLIENT];
    samples_add(&measurement->of[SERIES_CORES], (double)matrix->victim_snapshot.cores);
    return 0;
}

/*
 * `rival` may be a load that was never started. A wrong payload makes the victim fail as it stops.
 */
static int measure(struct matrix *matrix, const struct test_case *test_case,
                   struct load_process *rival, struct measurement *measurement)
{
    struct plan plan = test_case_plan(test_case);
    struct load_process victim = {0};
    int error = load_process_start(&victim, &matrix->deployment, SIDE_VICTIM, test_case);

    *measurement = (struct measurement){0};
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

static int measure_baselines(struct matrix *matrix, const struct test_case *victim,
                             const char *attacker)
{
    struct plan plan = test_case_plan(victim);
    struct measurement measurement;
    char arguments[2 * PLAN_MAX_ARGUMENTS_LENGTH];
    int error = measure_alone(
        matrix, victim, (struct journal_key){PHASE_ALONE, victim->name, attacker}, &measurement);

    if (error || plan_is_latency(&plan))
        return only_interruption(error);
    snprintf(arguments, sizeof(arguments), "%s --qps %d", victim->arguments,
             (int)plan.qps * SATURATING_FACTOR);
    return only_interruption(
        measure_alone(matrix, &(struct test_case){victim->name, arguments, victim->place},
                      (struct journal_key){PHASE_SATURATED, victim->name, attacker}, &measurement));
}

int measure_victim(struct matrix *matrix, const struct test_case *victim)
{
    return measure_baselines(matrix, victim, "");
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
    int error = load_process_start(process, &matrix->deployment, SIDE_ATTACKER, attacker);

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

static uint64_t count_threads(const struct test_case *test_case)
{
    struct plan plan = test_case_plan(test_case);

    return plan.processes * plan.threads *
           (plan_geometry(&plan).has_receives && !plan.storm ? 2 : 1);
}

/* Equality counts as a shortage, because the device's own work needs a core too. */
static bool is_short_of_cores(const struct test_case *victim, const struct test_case *attacker,
                              const struct measurement *alone)
{
    return (double)(count_threads(victim) + count_threads(attacker)) >=
           measurement_median(alone, SERIES_CORES);
}

static bool needs_measuring(const struct matrix *matrix, struct journal_key name,
                            const struct test_case *victim, const struct test_case *attacker)
{
    struct report_row row = verdicts_judge(matrix, victim, attacker);
    struct measurement alone;

    if (journal_get(&matrix->journal, name, &alone) ||
        !journal_get(&matrix->journal, (struct journal_key){PHASE_ALONE, victim->name, ""}, &alone))
        return false;
    if (name.phase == PHASE_ATTACKED || row_judge(&row) != VERDICT_MISSED)
        return name.phase == PHASE_ATTACKED;
    return name.phase == PHASE_BACKGROUND ? is_short_of_cores(victim, attacker, &alone)
                                          : plot_margin(&row) >= NEAR_MISS;
}

/* The measurements are valid only once stop_attacker() succeeds, so they go to `pending` first. */
static int attack_all(struct matrix *matrix, const struct test_case *attacker,
                      enum matrix_phase phase, struct journal *pending)
{
    const struct case_list *victims = &matrix->chosen[SIDE_VICTIM];
    struct measurement measurement;
    struct load_process process = {0};
    int error = 0;

    for (size_t i = 0; !error && i < victims->count; i++) {
        struct journal_key name = {phase, victims->cases[i]->name, attacker->name};

        if (!needs_measuring(matrix, name, victims->cases[i], attacker) ||
            (!process.ends->pid && (error = start_attacker(&process, matrix, attacker))))
            continue;
        error = measure(matrix, victims->cases[i], &process, &measurement);
        if (!error)
            journal_put(pending, name, &measurement);
        else if (error != -EINTR)
            error = child_check_running(process.ends);
        matrix->pairs_timed += phase == PHASE_ATTACKED;
    }
    return process.ends->pid ? stop_attacker(&process, attacker, error)
                             : load_process_stop(&process, error);
}

static int attack_and_record(struct matrix *matrix, const struct test_case *attacker,
                             enum matrix_phase phase)
{
    struct journal pending = {0};
    int error = attack_all(matrix, attacker, phase, &pending);

    if (!error)
        journal_put_all(&matrix->journal, &pending);
    journal_close(&pending, true);
    return error;
}

int measure_attacker(struct matrix *matrix, const struct test_case *attacker)
{
    const struct case_list *victims = &matrix->chosen[SIDE_VICTIM];
    char arguments[2 * PLAN_MAX_ARGUMENTS_LENGTH];
    struct test_case in_background = {attacker->name, arguments, attacker->place};
    bool was_in_background = false;
    int error = attack_and_record(matrix, attacker, PHASE_ATTACKED);

    snprintf(arguments, sizeof(arguments), "--background %s", attacker->arguments);
    if (!error)
        error = attack_and_record(matrix, &in_background, PHASE_BACKGROUND);
    for (size_t i = 0; !error && i < victims->count; i++) {
        if (!needs_measuring(
                matrix, (struct journal_key){PHASE_RETRY, victims->cases[i]->name, attacker->name},
                victims->cases[i], attacker))
            continue;
        was_in_background |= journal_get(
            &matrix->journal,
            (struct journal_key){PHASE_BACKGROUND, victims->cases[i]->name, attacker->name},
            &(struct measurement){0});
        error = measure_baselines(matrix, victims->cases[i], attacker->name);
    }
    if (!error)
        error =
            attack_and_record(matrix, was_in_background ? &in_background : attacker, PHASE_RETRY);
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
    struct journal_key name = {PHASE_TIMELINE, test_case->name, attacker->name};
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
