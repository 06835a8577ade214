/* The results of any `fairverbs bench` command, as a table or as JSON. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define REPORT_MAX_REPEATS 99

enum unit {
    UNIT_BITS_PER_S,
    UNIT_MESSAGES_PER_S,
    UNIT_NANOSECONDS,
    UNIT_BYTES,
    UNIT_CORES,
    UNIT_CALLS_PER_REQUEST,
};

/* Bounds on a row's ratio, or on its figure if it has no baseline. Zero is no bound. */
struct target {
    double at_least, at_most;
};

/* One value from each repeat. */
struct samples {
    double values[REPORT_MAX_REPEATS];
    size_t count;
};

/* A figure and what it is compared with, each the median of its samples. */
struct report_row {
    const char *case_name;
    const char *name;
    const char *baseline_name; /* NULL if the figure stands alone. */
    enum unit unit;
    struct target target;
    struct samples figure, baseline;
    bool has_failed; /* Some repeat could not be measured. */
};

struct report {
    struct report_row *rows; /* The owner frees them. */
    size_t row_count;
};

/* Whether every row was measured and no target was missed. */
bool report_is_met(const struct report *report);

/* These print on stdout. Each returns 0, or a negative errno having said why. */
int report_print_table(const struct report *report);
int report_print_json(const struct report *report);

/* For every command's --json. It takes the reference, which may be the NULL of a failed pack. */
int report_print_document(json_t *document);
