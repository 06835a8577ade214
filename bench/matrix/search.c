/*
 * Searches for a worse attacker than the catalogue's, by simulated annealing over the load's
 * options. The idea is Collie's (Kong and others, NSDI 2022).
 *
 * A candidate is one choice in each dimension. Its score is the smallest margin of any victim
 * beside it, so lower is worse for the victims. Each step changes one or two choices. A step that
 * lowers the margin is always taken. A step that raises it is taken with a probability that falls
 * to zero as the time runs out.
 */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "bench/matrix/matrix.h"
#include "bench/report/plot.h"
#include "tools/common/interrupt.h"

#define MAX_CHOICES 12
/* The fraction of the time that is spent on the catalogue's attackers. */
#define CATALOGUE_PART 0.25
/* At the start, a step that raises the margin by a factor of exp(0.15) is taken one time in e. */
#define FIRST_TEMPERATURE 0.15
/* These limits keep the trial of a candidate to about a second. */
#define MAX_QPS 1024
#define MAX_QUEUED_REQUESTS (1 << 20)
#define MAX_REGISTERED_BYTES GIB

enum search_dimension {
    OPERATION,
    SIZE,
    TRANSPORT,
    PROCESSES,
    QPS,
    DEPTH,
    LIST,
    REGIONS,
    MEMORY,
    MISBEHAVIOUR,
    DIMENSION_COUNT
};

/* The first choice of every dimension together must make a valid load. */
static const struct {
    const char *before;
    const char *choices[MAX_CHOICES];
} dimensions[DIMENSION_COUNT] = {
    [OPERATION] = {"--request ", {"write", "read", "send", "write-imm", "faa", "cas"}},
    [SIZE] = {":",
              {"8", "0", "129", "1K", "4K", "64K", "1M", "16M", "8+8+8+8+8+8+8+8", "1K+1+1K+1"}},
    [TRANSPORT] = {" --transport ", {"rc", "uc", "ud"}},
    [PROCESSES] = {" --processes ", {"1", "2", "8"}},
    [QPS] = {" --qps ", {"16", "1", "128", "1024"}},
    [DEPTH] = {" --depth ", {"1024", "1", "16", "128", "16384"}},
    [LIST] = {" --post-list ", {"16", "1", "128"}},
    [REGIONS] = {" --mrs ", {"1", "64", "1024"}},
    [MEMORY] = {"", {"", " --mr-size 1M", " --mr-size 256M", " --shared-memory", " --inline"}},
    [MISBEHAVIOUR] = {"",
                      {"", " --withhold-receives --rnr-timer 1", " --fail local", " --fail remote",
                       " --stop responder", " --stop requester", " --idle-qps 512"}},
};

struct search_candidate {
    uint32_t choices[DIMENSION_COUNT];
    char name[32], arguments[PLAN_MAX_ARGUMENTS_LENGTH + 1];
    double margin; /* The smallest margin of any victim. */
};

static uint32_t count_choices(enum search_dimension dimension)
{
    uint32_t count = 0;

    while (count < MAX_CHOICES && dimensions[dimension].choices[count])
        count++;
    return count;
}

/* Returns whether the choices make a valid load within the limits. */
static bool build_arguments(struct search_candidate *candidate)
{
    struct plan plan = plan_default();
    struct reason ignored;
    char *end = candidate->arguments;

    for (enum search_dimension each = 0; each < DIMENSION_COUNT; each++)
        end = stpcpy(stpcpy(end, dimensions[each].before),
                     dimensions[each].choices[candidate->choices[each]]);
    if (plan_parse_arguments(&plan, candidate->arguments, &ignored) || plan_finish(&plan, &ignored))
        return false;

    struct plan_geometry geometry = plan_geometry(&plan);
    return plan.processes * (plan.qps + plan.idle_qps) <= MAX_QPS &&
           plan.processes * plan.qps * plan.depth <= MAX_QUEUED_REQUESTS &&
           plan.processes * plan.mrs * geometry.mr_bytes <= MAX_REGISTERED_BYTES &&
           plan.processes * plan.mrs <= MAX_QPS &&
           plan.processes * plan.qps * geometry.largest_bytes <= MAX_REGISTERED_BYTES &&
           !(plan.is_inline && geometry.largest_bytes > CACHE_LINE) &&
           !(plan.withholds_receives && !kind_takes_receive(plan.kinds));
}

/*
 * A step may change two choices, because some valid loads cannot be reached one change at a time.
 */
static struct search_candidate step_from(const struct search_candidate *from)
{
    struct search_candidate next;

    do {
        next = *from;
        for (uint32_t changes = 1 + arc4random_uniform(2); changes > 0; changes--) {
            enum search_dimension dimension = arc4random_uniform(DIMENSION_COUNT);

            next.choices[dimension] = arc4random_uniform(count_choices(dimension));
        }
    } while (memcmp(next.choices, from->choices, sizeof(next.choices)) == 0 ||
             !build_arguments(&next));
    return next;
}

/* An attacker that could not be measured or judged gets an infinite margin, as if it had done no
 * harm. */
static int try_attacker(struct matrix *matrix, const struct test_case *attacker, double *margin)
{
    const struct case_list *victims = &matrix->chosen[SIDE_VICTIM];
    int error = measure_attacker(matrix, attacker);

    *margin = INFINITY;
    for (size_t i = 0; i < victims->count; i++) {
        struct report_row row = verdicts_judge(matrix, victims->cases[i], attacker);

        if (!row.pair.lacks_cores)
            *margin = fmin(*margin, plot_margin(&row));
    }
    if (!error)
        log_line_always("%.2f times the target: %s", *margin, attacker->arguments);
    return error;
}

static int anneal(struct matrix *matrix, uint64_t end_ns, struct search_candidate *best)
{
    struct search_candidate current = {.margin = INFINITY}, next = current;
    uint64_t start_ns = clock_now_ns();
    int error, steps = 0;

    build_arguments(&next);
    *best = next;
    do {
        double temperature =
            FIRST_TEMPERATURE * fmax(1 - (double)(clock_now_ns() - start_ns) /
                                             (double)(end_ns - min_u64(start_ns, end_ns - 1)),
                                     0);

        snprintf(next.name, sizeof(next.name), "step %d", ++steps);
        error = try_attacker(matrix, &(struct test_case){next.name, next.arguments, PLACE_FORWARD},
                             &next.margin);
        if (next.margin < best->margin)
            *best = next;
        if (next.margin <=
            current.margin * exp(-temperature * log((arc4random() + 1.0) / UINT32_MAX)))
            current = next;
        next = step_from(&current);
    } while (!error && clock_now_ns() < end_ns);
    return error;
}

static int find_worst_known(struct matrix *matrix, uint64_t end_ns, const struct test_case **worst)
{
    const struct case_list *attackers = &matrix->chosen[SIDE_ATTACKER];
    double least = INFINITY, margin;
    int error = 0;

    *worst = attackers->cases[0];
    for (size_t i = 0; !error && i < attackers->count && (i == 0 || clock_now_ns() < end_ns); i++) {
        error = try_attacker(matrix, attackers->cases[i], &margin);
        if (margin < least)
            *worst = attackers->cases[i];
        least = fmin(least, margin);
    }
    return error;
}

static void tell_how_to_repeat(const struct matrix *matrix, char *arguments, struct report *report)
{
    const struct case_list *victims = &matrix->chosen[SIDE_VICTIM];
    struct command_line command = {0};

    command_add(&command, "fairverbs bench isolation");
    for (char *const *word = matrix->common_arguments; *word; word++)
        command_add_word(&command, *word);
    for (size_t i = 0; i < victims->count; i++)
        command_add(&command, "--victim %s", victims->cases[i]->name);
    command_add(&command, "--attacker-load");
    command_add_word(&command, arguments);

    char *line = command_quote(command.words);
    report_add_note(report, "To repeat the worst attacker that the search found:");
    report_add_note(report, "  %s", line ? line : arguments);
    report->figures = json_pack("{s:s, s:s?}", "found_load", arguments, "repeat_command", line);
    free(line);
}

/* The best of many noisy trials is partly luck, so the winner is measured again, as "found". */
static int search(struct matrix *matrix, uint64_t duration_ns, struct report *report)
{
    const struct case_list *victims = &matrix->chosen[SIDE_VICTIM];
    const struct test_case *known;
    struct search_candidate best;
    uint64_t start_ns = clock_now_ns();
    int error = 0;

    for (size_t i = 0; !error && i < victims->count; i++)
        error = measure_victim(matrix, victims->cases[i]);
    if (error ||
        (error = find_worst_known(
             matrix, start_ns + (uint64_t)(CATALOGUE_PART * (double)duration_ns), &known)) ||
        (error = anneal(matrix, start_ns + duration_ns, &best)))
        return error;

    struct test_case found = {"found", best.arguments, PLACE_FORWARD};
    matrix->chosen[SIDE_ATTACKER] = (struct case_list){{known, &found}, 2};
    if (!(error = measure_attacker(matrix, &found))) {
        verdicts_report(matrix, report);
        tell_how_to_repeat(matrix, best.arguments, report);
    }
    matrix->chosen[SIDE_ATTACKER] = (struct case_list){0};
    return error;
}

int matrix_search(struct matrix *matrix, uint64_t duration_ns, struct report *report)
{
    interrupt_catch();

    int error = deployment_open(&matrix->deployment);
    error =
        deployment_close(&matrix->deployment, error ? error : search(matrix, duration_ns, report));
    journal_close(&matrix->journal, true);
    interrupt_release();
    return error;
}
