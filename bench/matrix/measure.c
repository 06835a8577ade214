/* The measurements of a matrix. */
#include <errno.h>
#include <math.h>

#include "bench/matrix/load_process.h"
#include "bench/matrix/matrix.h"
#include "tools/common/interrupt.h"
#include "tools/common/plot.h"

#define POLL_NS (10 * MILLISECOND)
#define PROGRESS_PATIENCE_NS (120 * SECOND)
/* With so many times its QPs, a victim is the load of its kind that fills the port. */
#define SATURATING_FACTOR 4
#define TIMELINE_SAMPLES 20
/* A busy machine may stall for all of a short sample. */
#define ALONE_TRIES 4
/* A machine's speed can drift by this much between a victim's baselines and its pair. */
#define NEAR_MISS 0.25

/* The victim and its rival, at one moment. */
struct trial_reading {
    struct snapshot of[SIDE_COUNT][END_COUNT];
};

static int read_both(struct actor *victim, struct actor *rival, struct trial_reading *reading)
{
    int error = actor_read(victim, reading->of[SIDE_VICTIM]);

    return error ? error : actor_read(rival, reading->of[SIDE_ATTACKER]);
}

static struct tally span_of(const struct trial_reading *from, const struct trial_reading *to,
                            enum side side, enum end end)
{
    struct tally span = to->of[side][end].tally;

    tally_subtract(&span, &from->of[side][end].tally);
    return span;
}

/* The counters that matter are those of the host that the data goes to. */
static void add_sample(struct measurement *measurement, const struct trial_reading *from,
                       const struct trial_reading *to, const struct plan *plan)
{
    enum end sink = plan->kinds->opcode == IBV_WR_RDMA_READ ? END_CLIENT : END_SERVER;
    const struct snapshot *before = &from->of[SIDE_VICTIM][sink],
                          *after = &to->of[SIDE_VICTIM][sink];
    struct samples *of = measurement->of;
    struct tally span = span_of(from, to, SIDE_VICTIM, END_CLIENT);

    samples_add(&of[SERIES_REQUESTS], tally_per_s(&span, span.requests));
    samples_add(&of[SERIES_BITS], 8 * tally_per_s(&span, span.request_bytes));
    samples_add(&of[SERIES_MEDIAN], histogram_total(&span.latencies_ns)
                                        ? histogram_quantile(&span.latencies_ns, 0.5)
                                        : INFINITY);
    if (before->has_counters && after->has_counters) {
        span = span_of(from, to, SIDE_VICTIM, sink);
        samples_add(&of[SERIES_COUNTED_BITS],
                    8 * tally_per_s(&span, after->counted_bytes - before->counted_bytes));
        samples_add(&of[SERIES_COUNTED_PACKETS],
                    tally_per_s(&span, after->counted_packets - before->counted_packets));
    }
    span = span_of(from, to, SIDE_ATTACKER, END_CLIENT);
    samples_add(&of[SERIES_RIVAL_BITS], 8 * tally_per_s(&span, span.request_bytes));
    samples_add(&of[SERIES_RIVAL_REQUESTS], tally_per_s(&span, span.requests));
}

static int take_samples(struct matrix *matrix, const struct plan *plan, struct actor *victim,
                        struct actor *rival, struct measurement *measurement)
{
    static const double fractions[] = PLOT_QUANTILES;
    struct trial_reading first, former, now;
    int error = interrupt_sleep(matrix->sample_ns / 2);

    if (error || (error = read_both(victim, rival, &first)))
        return error;
    former = first;
    for (uint64_t i = 0; i < matrix->repeats; i++, former = now) {
        if ((error = interrupt_sleep(matrix->sample_ns)) ||
            (error = read_both(victim, rival, &now)))
            return error;
        add_sample(measurement, &former, &now, plan);
    }

    struct tally whole = span_of(&first, &former, SIDE_VICTIM, END_CLIENT);
    for (size_t i = 0; i < ARRAY_SIZE(fractions); i++)
        samples_add(&measurement->of[SERIES_QUANTILES],
                    histogram_quantile(&whole.latencies_ns, fractions[i]));
    matrix->seen = first.of[SIDE_VICTIM][END_CLIENT];
    samples_add(&measurement->of[SERIES_CORES], (double)matrix->seen.cores);
    return 0;
}

/* `rival` may never have been started. A wrong payload shows as the victim stops. */
static int measure(struct matrix *matrix, const struct test_case *test_case, struct actor *rival,
                   struct measurement *measurement)
{
    struct plan plan = test_case_plan(test_case);
    struct actor victim = {0};
    int error = actor_start(&victim, &matrix->stage, SIDE_VICTIM, test_case);

    *measurement = (struct measurement){0};
    if (!error)
        error = take_samples(matrix, &plan, &victim, rival, measurement);
    return actor_stop(&victim, error);
}

static int only_interruption(int error)
{
    return error == -EINTR ? error : 0;
}

static int measure_alone(struct matrix *matrix, const struct test_case *victim,
                         struct entry_name name, struct measurement *measurement)
{
    int error = -ENODATA;

    if (journal_get(&matrix->journal, name, measurement))
        return 0;
    for (int tries = 0; error == -ENODATA && tries < ALONE_TRIES; tries++) {
        error = measure(matrix, victim, &(struct actor){0}, measurement);
        if (!error && !(measured(measurement, SERIES_REQUESTS) > 0))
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
    char words[2 * PLAN_LONGEST_WORDS];
    int error = measure_alone(
        matrix, victim, (struct entry_name){COMPANY_NONE, victim->name, attacker}, &measurement);

    if (error || plan_is_latency(&plan))
        return only_interruption(error);
    snprintf(words, sizeof(words), "%s --qps %d", victim->words, (int)plan.qps * SATURATING_FACTOR);
    return only_interruption(measure_alone(
        matrix, &(struct test_case){victim->name, words, victim->place},
        (struct entry_name){COMPANY_SATURATED, victim->name, attacker}, &measurement));
}

int trial_victim(struct matrix *matrix, const struct test_case *victim)
{
    return measure_baselines(matrix, victim, "");
}

static uint64_t progress_of(const struct plan *plan, const struct snapshot *snapshot)
{
    return plan_stalls(plan) ? snapshot->tally.posted_requests : snapshot->tally.requests;
}

/* Waits until the attacker's progress is past `mark`. */
static int await_progress(struct actor *actor, const struct plan *plan, uint64_t mark)
{
    struct snapshot snapshots[END_COUNT];
    uint64_t deadline_ns = clock_now_ns() + PROGRESS_PATIENCE_NS;
    int error;

    while (!(error = actor_read(actor, snapshots)) && progress_of(plan, snapshots) <= mark &&
           !(error = interrupt_sleep(POLL_NS))) {
        if (clock_now_ns() > deadline_ns)
            return child_fail(actor->ends, "made no progress, so it attacked nothing");
    }
    return error;
}

/* A storm is at its worst once it frees as well as makes. */
static int start_attacker(struct actor *actor, const struct matrix *matrix,
                          const struct test_case *attacker)
{
    struct plan plan = test_case_plan(attacker);
    int error = actor_start(actor, &matrix->stage, SIDE_ATTACKER, attacker);

    return error ? error
                 : await_progress(actor, &plan,
                                  plan.storm ? plan.processes * plan.threads * plan.objects : 0);
}

/* A load never pauses, so one that is seen to go on after the last victim has run beside them all.
 */
static int stop_attacker(struct actor *actor, const struct test_case *attacker, int error)
{
    struct plan plan = test_case_plan(attacker);
    struct snapshot snapshots[END_COUNT];

    if (!error && !(error = actor_read(actor, snapshots)) && !plan_stalls(&plan))
        error = await_progress(actor, &plan, progress_of(&plan, snapshots));
    return actor_stop(actor, error);
}

static uint64_t count_threads(const struct test_case *test_case)
{
    struct plan plan = test_case_plan(test_case);

    return plan.processes * plan.threads *
           (plan_geometry(&plan).has_receives && !plan.storm ? 2 : 1);
}

/* The device's own work takes a core too. */
static bool is_crowded(const struct test_case *victim, const struct test_case *attacker,
                       const struct measurement *alone)
{
    return (double)(count_threads(victim) + count_threads(attacker)) >=
           measured(alone, SERIES_CORES);
}

static bool is_wanted(const struct matrix *matrix, struct entry_name name,
                      const struct test_case *victim, const struct test_case *attacker)
{
    struct report_row row = findings_judge(matrix, victim, attacker);
    struct measurement alone;

    if (journal_get(&matrix->journal, name, &alone) ||
        !journal_get(&matrix->journal, (struct entry_name){COMPANY_NONE, victim->name, ""}, &alone))
        return false;
    if (name.company == COMPANY_ATTACKER || row_judge(&row) != VERDICT_MISSED)
        return name.company == COMPANY_ATTACKER;
    return name.company == COMPANY_BACKGROUND ? is_crowded(victim, attacker, &alone)
                                              : plot_margin(&row) >= NEAR_MISS;
}

/* Nothing counts until the attacker is known to have run, so `held` keeps it till then. */
static int attack_all(struct matrix *matrix, const struct test_case *attacker, enum company company,
                      struct journal *held)
{
    const struct cast *victims = &matrix->casts[SIDE_VICTIM];
    struct measurement measurement;
    struct actor actor = {0};
    int error = 0;

    for (size_t i = 0; !error && i < victims->count; i++) {
        struct entry_name name = {company, victims->cases[i]->name, attacker->name};

        if (!is_wanted(matrix, name, victims->cases[i], attacker) ||
            (!actor.ends->pid && (error = start_attacker(&actor, matrix, attacker))))
            continue;
        error = measure(matrix, victims->cases[i], &actor, &measurement);
        if (!error)
            journal_put(held, name, &measurement);
        else if (error != -EINTR)
            error = child_check_running(actor.ends);
        matrix->pairs_timed += company == COMPANY_ATTACKER;
    }
    return actor.ends->pid ? stop_attacker(&actor, attacker, error) : actor_stop(&actor, error);
}

static int attack_and_record(struct matrix *matrix, const struct test_case *attacker,
                             enum company company)
{
    struct journal held = {0};
    int error = attack_all(matrix, attacker, company, &held);

    if (!error)
        journal_put_all(&matrix->journal, &held);
    journal_close(&held, true);
    return error;
}

/*
 * A pair that misses while threads outnumber cores may only have been short of a core, so it is
 * measured again with the attacker in the background. A near miss after that is measured a last
 * time, side by side with new baselines.
 */
int trial_attacker(struct matrix *matrix, const struct test_case *attacker)
{
    const struct cast *victims = &matrix->casts[SIDE_VICTIM];
    char words[2 * PLAN_LONGEST_WORDS];
    struct test_case in_background = {attacker->name, words, attacker->place};
    bool was_in_background = false;
    int error = attack_and_record(matrix, attacker, COMPANY_ATTACKER);

    snprintf(words, sizeof(words), "--background %s", attacker->words);
    if (!error)
        error = attack_and_record(matrix, &in_background, COMPANY_BACKGROUND);
    for (size_t i = 0; !error && i < victims->count; i++) {
        if (!is_wanted(
                matrix,
                (struct entry_name){COMPANY_RETRIAL, victims->cases[i]->name, attacker->name},
                victims->cases[i], attacker))
            continue;
        was_in_background |= journal_get(
            &matrix->journal,
            (struct entry_name){COMPANY_BACKGROUND, victims->cases[i]->name, attacker->name},
            &(struct measurement){0});
        error = measure_baselines(matrix, victims->cases[i], attacker->name);
    }
    if (!error)
        error = attack_and_record(matrix, was_in_background ? &in_background : attacker,
                                  COMPANY_RETRIAL);
    return only_interruption(error);
}

static int follow(const struct matrix *matrix, const struct plan *plan, struct actor *victim,
                  struct actor *rival, uint64_t start_ns, struct measurement *measurement)
{
    struct trial_reading former, now;
    int error = read_both(victim, rival, &former);

    for (int i = 0; !error && i < TIMELINE_SAMPLES; i++, former = now) {
        if ((error = interrupt_sleep(matrix->sample_ns / 3)) ||
            (error = read_both(victim, rival, &now)))
            return error;
        add_sample(measurement, &former, &now, plan);
        samples_add(&measurement->of[SERIES_TIME], (double)(clock_now_ns() - start_ns));
    }
    return error;
}

int trial_timeline(struct matrix *matrix, const struct test_case *test_case,
                   const struct test_case *attacker)
{
    struct entry_name name = {COMPANY_TIMELINE, test_case->name, attacker->name};
    struct plan plan = test_case_plan(test_case);
    struct actor victim = {0}, rival = {0};
    struct measurement measurement;

    if (journal_get(&matrix->journal, name, &measurement))
        return 0;

    int error = actor_start(&victim, &matrix->stage, SIDE_VICTIM, test_case);
    uint64_t start_ns = clock_now_ns();
    if (!error && !(error = follow(matrix, &plan, &victim, &rival, start_ns, &measurement)) &&
        !(error = actor_start(&rival, &matrix->stage, SIDE_ATTACKER, attacker)))
        error = follow(matrix, &plan, &victim, &rival, start_ns, &measurement);
    if (!(error = actor_stop(&rival, error)))
        error = follow(matrix, &plan, &victim, &rival, start_ns, &measurement);
    if (!(error = actor_stop(&victim, error)))
        journal_put(&matrix->journal, name, &measurement);
    return only_interruption(error);
}
