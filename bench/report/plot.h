/*
 * The plots of a report's HTML page. A report stores its plots as JSON, and they are drawn as SVG.
 */
#pragma once

#include <stdio.h>

#include "bench/report/report.h"

enum scale {
    SCALE_LINEAR, /* From zero. */
    SCALE_DECADES,
    SCALE_OCTAVES,
    SCALE_NINES, /* Quantiles such as 0.9, 0.99 and 0.999, evenly spaced. */
};

struct axis {
    const char *label;
    enum unit unit;
    enum scale scale;
};

/*
 * plot_add_curves() adds a chart, plot_add_curve() adds a curve to that chart, and plot_add_point()
 * adds a point to that curve. The report owns the returned values. Each function accepts the NULL
 * of a failed earlier call.
 */
json_t *plot_add_curves(struct report *report, const char *title, struct axis x, struct axis y);
json_t *plot_add_curve(json_t *curves, const char *name);
void plot_add_point(json_t *curve, double x, double y);

/*
 * plot_add_bars() adds a chart of horizontal bars, and plot_add_bar() adds a bar to that chart. The
 * bars of a group must be added one after another. The bars of a series share a colour.
 */
json_t *plot_add_bars(struct report *report, const char *title, struct axis axis);
void plot_add_bar(json_t *bars, const char *group, const char *series, double value);

/* The quantiles at which a latency distribution is drawn. */
#define PLOT_QUANTILES                                        \
    {                                                         \
        0.1, 0.5, 0.75, 0.9, 0.95, 0.99, 0.995, 0.999, 0.9999 \
    }
/* Like plot_add_curves(), with the axes of a latency distribution. */
json_t *plot_add_distributions(struct report *report, const char *title);

/* Adds a grid with a cell for each row of the report: cases run down, and names run across. */
void plot_add_heat_map(struct report *report, const char *title);

/* Adds a chart with a bar for each row that has a target. */
void plot_add_margins(struct report *report);

/*
 * The factor by which a row meets its target: 1 at the bound, below 1 for a miss, and NaN if the
 * row could not be measured.
 */
double plot_margin(const struct report_row *row);

void plot_draw(FILE *to, const struct report *report, const json_t *plot);
