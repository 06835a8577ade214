/*
 * The isolation matrix: every chosen victim beside every chosen attacker. It runs in one thread,
 * and the loads are child processes. A function that fails has logged the cause, and returns a
 * negative errno.
 */
#pragma once

#include "bench/load/snapshot.h"
#include "bench/matrix/deployment.h"
#include "bench/matrix/journal.h"

#define MATRIX_MAX_COMMON_ARGUMENTS 40

/* The control is the same matrix with isolation off. A pair that passes there shows nothing. */
enum control_kind {
    CONTROL_NONE,
    CONTROL_SEPARATE, /* The control is measured after the tested deployment. */
    CONTROL_SAME,     /* The tested deployment already has isolation off. */
};

struct matrix {
    /* What the user asks for. */
    struct deployment deployment;
    struct case_list chosen[SIDE_COUNT];
    double alpha;          /* The fraction of its baseline that a victim must keep. */
    double share;          /* The victim's weight over the sum of both weights. */
    double latency_factor; /* A latency victim's limit, as a multiple of its median alone. */
    uint64_t repeats, sample_ns;
    bool is_fresh;           /* Do not resume an interrupted run. */
    const char *resume_path; /* The journal to resume from, in place of the settings' own. */
    char *common_arguments[MATRIX_MAX_COMMON_ARGUMENTS +
                           1]; /* The user's options, except those that choose cases. */

    enum control_kind control_kind;
    struct deployment control;
    bool is_measuring_control;
    struct journal journal;
    /* The latest victim's, which names the device for the report. */
    struct snapshot victim_snapshot;
    /* For estimating the remaining time. */
    uint64_t start_ns;
    size_t pairs_done, pairs_timed, pair_count;
};

/*
 * matrix.c: measures every pair and fills the report. A pair that cannot be measured is marked as
 * failed, and the others still run.
 */
int matrix_run(struct matrix *matrix, struct report *report);

/*
 * search.c: searches for a worse attacker for `duration_ns`. Reports the worst of the chosen
 * attackers and the worst that the search found.
 */
int matrix_search(struct matrix *matrix, uint64_t duration_ns, struct report *report);

/* scripts.c: writes each case as a script under `folder`, and runs nothing. */
int matrix_write_scripts(struct matrix *matrix, const char *folder);

/*
 * measure.c: each adds the measurements that the journal lacks, for the control if
 * `is_measuring_control`. Each returns 0 or -EINTR.
 */

int measure_victim(struct matrix *matrix, const struct test_case *victim);
int measure_attacker(struct matrix *matrix, const struct test_case *attacker);
int measure_timeline(struct matrix *matrix, const struct test_case *test_case,
                     const struct test_case *attacker);

/* verdicts.c */

/* The row of one pair, from the victim's own figures in the journal. */
struct report_row verdicts_judge(const struct matrix *matrix, const struct test_case *victim,
                                 const struct test_case *attacker);
void verdicts_report(const struct matrix *matrix, struct report *report);
