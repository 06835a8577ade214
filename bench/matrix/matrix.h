/* The isolation matrix: every chosen victim beside every chosen attacker. Errors are as in child.h.
 */
#pragma once

#include "bench/load/snapshot.h"
#include "bench/matrix/deployment.h"
#include "bench/matrix/journal.h"

#define MATRIX_MAX_COMMON_ARGUMENTS 40

struct matrix {
    /* What the user asks for. */
    struct deployment deployment;
    struct case_list chosen[SIDE_COUNT];
    double alpha;          /* The part of its due that a victim must keep. */
    double share;          /* The victim's weight, as a fraction of both. */
    double latency_factor; /* How many times its median alone a latency victim's may be. */
    uint64_t repeats, sample_ns;
    bool is_fresh;
    char *common_arguments[MATRIX_MAX_COMMON_ARGUMENTS +
                           1]; /* The options that did not choose cases. */

    struct journal journal;
    struct snapshot victim_snapshot; /* Of some victim, for its device. */
    /* For the time that is left. */
    uint64_t start_ns;
    size_t pairs_done, pairs_timed, pair_count;
};

/* matrix.c: runs it all, and fills in the report. A case that fails is marked so, and the rest go
 * on. */
int matrix_run(struct matrix *matrix, struct report *report);

/* search.c: the same, for the worst of the chosen attackers and the worst that it can find. */
int matrix_search(struct matrix *matrix, uint64_t duration_ns, struct report *report);

/* scripts.c: writes each case as a script under `folder`, and runs nothing. */
int matrix_write_scripts(struct matrix *matrix, const char *folder);

/* trial.c. Each adds what is missing to the journal, and returns an error only if it is
 * interrupted. */

int measure_victim(struct matrix *matrix, const struct test_case *victim);
int measure_attacker(struct matrix *matrix, const struct test_case *attacker);
int measure_timeline(struct matrix *matrix, const struct test_case *test_case,
                     const struct test_case *attacker);

/* findings.c */

/* The verdict on one pair, from the victim's own figures in the journal. */
struct report_row verdicts_judge(const struct matrix *matrix, const struct test_case *victim,
                                 const struct test_case *attacker);
void verdicts_report(const struct matrix *matrix, struct report *report);
