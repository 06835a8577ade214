/*
 * What a matrix has measured, by name. It can be kept in a file, from which an interrupted run
 * resumes. The file is lines of JSON: a header with its format's version, and then the entries.
 */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "tools/common/report.h"

/* The name, and its key in the file. */
#define MEASUREMENT_SERIES(X)                                               \
    X(TIME, "time_ns")                                                      \
    X(REQUESTS, "requests_per_s")                                           \
    X(BITS, "rate_bps")                                                     \
    X(MEDIAN, "median_ns")                                                  \
    X(QUANTILES, "quantiles_ns") /* Over all samples, at PLOT_QUANTILES. */ \
    X(COUNTED_BITS, "counted_bps")                                          \
    X(COUNTED_PACKETS, "counted_packets_per_s")                             \
    X(RIVAL_BITS, "rival_bps")                                              \
    X(RIVAL_REQUESTS, "rival_requests_per_s")                               \
    X(CORES, "cores")

enum series {
#define X(name, key) SERIES_##name,
    MEASUREMENT_SERIES(X)
#undef X
    SERIES_COUNT,
};

/* A victim's figures, with a value for each sample. */
struct measurement {
    struct samples of[SERIES_COUNT];
};

static inline double measurement_median(const struct measurement *measurement, enum series series)
{
    return samples_median(&measurement->of[series]);
}

/* What went on beside the victim. */
enum matrix_phase {
    PHASE_ALONE,
    PHASE_SATURATED, /* Nothing, but the victim's requests came as fast as they could. */
    PHASE_ATTACKED,
    PHASE_BACKGROUND, /* The attacker, with only the CPU time that the victim left. */
    PHASE_RETRY,      /* The attacker as it last was, right after baselines of this pair's own. */
    PHASE_TIMELINE,   /* The attacker, for the middle of the time. */
};

struct journal_key {
    enum matrix_phase phase;
    const char *victim, *attacker; /* The second is "" for baselines that serve every pair. */
};

/* Zeroed memory is an empty journal with no file. */
struct journal {
    json_t *entries;
    FILE *file;
    char path[PATH_MAX];
};

/*
 * Opens the file that belongs to these settings, in the user's state folder, and reads it unless
 * the run is to be fresh. A journal that cannot be kept costs a warning, and nothing else.
 */
void journal_attach(struct journal *journal, const char *settings, bool is_fresh);

/* A finished run's file is removed. */
void journal_close(struct journal *journal, bool is_finished);

bool journal_get(const struct journal *journal, struct journal_key name,
                 struct measurement *measurement);
void journal_put(struct journal *journal, struct journal_key name,
                 const struct measurement *measurement);
void journal_put_all(struct journal *journal, const struct journal *more);
