/* The plots of a report's page. They are kept as JSON until they are drawn, as SVG. */
#pragma once

#include <stdio.h>

#include "tools/common/report.h"

enum scale {
    SCALE_LINEAR, /* From zero. */
    SCALE_DECADES,
    SCALE_OCTAVES,
    SCALE_NINES, /* Fractions such as 0.5, 0.9 and 0.99, evenly apart. */
};

struct axis {
    const char *label;
    enum unit unit;
    enum scale scale;
};

/* Each returns what the next takes, which stays the report's. All take the NULL of a failure. */
json_t *plot_add_curves(struct report *report, const char *title, struct axis x, struct axis y);
json_t *plot_add_curve(json_t *curves, const char *name);
void plot_add_point(json_t *curve, double x, double y);

/* The fractions at which a distribution of latencies is drawn. */
#define PLOT_QUANTILES                                        \
    {                                                         \
        0.1, 0.5, 0.75, 0.9, 0.95, 0.99, 0.995, 0.999, 0.9999 \
    }
json_t *plot_add_distributions(struct report *report, const char *title);

/* A grid with a cell for each row that has a target: cases down, and names across. */
void plot_add_heat_map(struct report *report, const char *title);

/* A bar for each row that has a target. */
void plot_add_margins(struct report *report);

/* How far a row is within its target: 1 on the bound, less beyond it, and NaN if it has failed. */
double plot_margin(const struct report_row *row);

void plot_draw(FILE *to, const struct report *report, const json_t *plot);
