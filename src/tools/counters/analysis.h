/* Derives figures from a port's counters over an interval, and names the likely bottleneck. */
#pragma once

#include "tools/inspect/host_snapshot.h"

#define ANALYSIS_MAX_FIGURES 40
#define ANALYSIS_MAX_NOTES 4
/* The utilization from which a resource counts as saturated. */
#define ANALYSIS_FULL 0.85

enum figure_unit {
    FIGURE_BITS_PER_S,
    FIGURE_PER_S,
    FIGURE_FRACTION,
    FIGURE_BYTES,
};

struct figure {
    const char *key, *label;
    enum figure_unit unit;
    double value; /* NaN: not known. */
};

struct analysis {
    const struct snapshot_interval *interval;
    const struct port_snapshot *port;
    struct figure figures[ANALYSIS_MAX_FIGURES];
    size_t figure_count;
    const char *bottleneck; /* One word. */
    struct reason explanation;
    struct reason notes[ANALYSIS_MAX_NOTES];
    size_t note_count;
};

/*
 * Prints every port's counters and analysis. Without `shows_all`, the text omits ethtool's counters
 * that are zero, and a software device's internal counters.
 */
int analysis_print(const struct snapshot_interval *interval, bool shows_all);
int analysis_print_json(const struct snapshot_interval *interval);

/* The rest is for analysis_real.c and analysis_software.c. */

void analysis_of_real(struct analysis *analysis);
void analysis_of_software(struct analysis *analysis);

/* Adds a figure, and returns `value`. */
double analysis_add(struct analysis *analysis, const char *key, const char *label,
                    enum figure_unit unit, double value);

/* Returns the combined growth per second of the counters in `names`, a list with spaces between. */
double analysis_rate(const struct analysis *analysis, const char *group, const char *names);

/*
 * Records the bottleneck if it applies and none is recorded yet, so the order of calls is the order
 * of precedence.
 */
void analysis_try_bottleneck(struct analysis *analysis, bool applies, const char *bottleneck,
                             const char *explanation);

static inline struct reason *analysis_new_note(struct analysis *analysis)
{
    return &analysis->notes[analysis->note_count++];
}
