/*
 * The journal holds the matrix's measurements by key. It can also be written to a file, from which
 * an interrupted run resumes. The file is lines of JSON: a header with the format's version, and
 * then the entries. An flock() keeps two runs from sharing a file.
 */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "bench/report/report.h"

/* The name of each series, and its key in the file. */
#define MEASUREMENT_SERIES(X)                                                        \
    X(TIME, "time_ns")                                                               \
    X(REQUESTS, "requests_per_s")                                                    \
    X(BITS, "rate_bps")                                                              \
    X(MEDIAN, "median_ns")                                                           \
    X(QUANTILES, "quantiles_ns") /* Over all samples, at PLOT_QUANTILES. */          \
    X(COUNTED_BITS, "counted_bps")                                                   \
    X(COUNTED_PACKETS, "counted_packets_per_s")                                      \
    X(RIVAL_BITS, "rival_bps")                                                       \
    X(RIVAL_REQUESTS, "rival_requests_per_s")                                        \
    X(BUSY_CORES, "busy_cores") /* The CPU use of both loads, on the busier host. */ \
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

/* The conditions under which a victim was measured. */
enum matrix_phase {
    PHASE_ALONE,
    PHASE_SATURATED, /* Alone, with enough QPs to saturate the port. */
    PHASE_ATTACKED,
    PHASE_TIMELINE, /* Over time, with the attacker running for the middle third. */
};

struct journal_key {
    enum matrix_phase phase;
    const char *victim, *attacker; /* `attacker` is "" for baselines that all pairs share. */
    bool is_control;
};

/* Zeroed memory is an empty journal with no file. */
struct journal {
    json_t *entries;
    FILE *file;
    char path[PATH_MAX];
};

/*
 * Opens the file that belongs to these settings, in the user's state folder, and reads it unless
 * `is_fresh`. If the file cannot be used, this logs a warning and the journal stays in memory.
 */
void journal_attach(struct journal *journal, const char *settings, bool is_fresh);

/*
 * Opens and reads a file that the user has named, whichever settings or release wrote the file. A
 * file that holds no results is left as it is, and this logs the cause and returns -EINVAL.
 */
int journal_resume(struct journal *journal, const char *path);

/* Frees the journal. If the run is finished, also removes the file. */
void journal_close(struct journal *journal, bool is_finished);

/* Returns false, with an empty measurement, if there is no such entry. */
bool journal_get(const struct journal *journal, struct journal_key name,
                 struct measurement *measurement);
void journal_put(struct journal *journal, struct journal_key name,
                 const struct measurement *measurement);
void journal_put_all(struct journal *journal, const struct journal *more);
