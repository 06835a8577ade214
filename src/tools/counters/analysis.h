/* What a port's counters mean over an interval, and what most likely limits it. */
#pragma once

#include "tools/inspect/host_snapshot.h"

#define ANALYSIS_MAX_FIGURES 40
#define ANALYSIS_MAX_NOTES 4
/* Whatever is used this much counts as full. */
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

/* Prints every port's counters and analysis. The text leaves out most zeros unless `shows_all`. */
int analysis_print(const struct snapshot_interval *interval, bool shows_all);
int analysis_print_json(const struct snapshot_interval *interval);

/* The rest is for the two kinds of port. */

void analysis_of_real(struct analysis *analysis);
void analysis_of_software(struct analysis *analysis);

/* Returns the value. */
double analysis_add(struct analysis *analysis, const char *key, const char *label,
                    enum figure_unit unit, double value);

/* How fast the counters of these names, with spaces between, grow together in a second. */
double analysis_rate(const struct analysis *analysis, const char *group, const char *names);

/* The first that holds is the bottleneck. */
void analysis_try_bottleneck(struct analysis *analysis, bool applies, const char *bottleneck,
                             const char *explanation);

static inline struct reason *analysis_new_note(struct analysis *analysis)
{
    return &analysis->notes[analysis->note_count++];
}
