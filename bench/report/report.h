/*
 * Collects the results of a `fairverbs bench` command, judges them against their targets, and
 * prints them as a table, as JSON, or as an HTML page with plots. A report belongs to one thread.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/log.h"
#include "base/units.h"
#include "tools/common/json_output.h"

#define REPORT_MAX_REPEATS 99

enum unit {
    UNIT_BITS_PER_S,
    UNIT_MESSAGES_PER_S,
    UNIT_NANOSECONDS,
    UNIT_BYTES,
    UNIT_CORES,
    UNIT_CALLS_PER_REQUEST,
    UNIT_COUNT,
    UNIT_RATIO,
};

/* Bounds on a row's ratio, or on its figure if the row has no baseline. Zero means no bound. */
struct target {
    double at_least, at_most;
};

/* One value from each repeat. */
struct samples {
    double values[REPORT_MAX_REPEATS];
    size_t count;
};

static inline void samples_add(struct samples *samples, double value)
{
    if (samples->count < REPORT_MAX_REPEATS)
        samples->values[samples->count++] = value;
}

static inline struct samples samples_of(double value)
{
    return (struct samples){{value}, 1};
}

/* Returns NaN if there are no samples. */
double samples_median(const struct samples *samples);

/* Half of the range, as a fraction of the median. Returns NaN for fewer than two samples. */
double samples_spread(const struct samples *samples);

enum target_verdict {
    VERDICT_NO_TARGET,
    VERDICT_MET,
    VERDICT_NOT_CONTESTED, /* The target is met, but the control meets the target too. */
    VERDICT_CANNOT_JUDGE, /* The loads lacked cores, so the figure says nothing about the device. */
    VERDICT_MISSED,
    VERDICT_FAILED,
    VERDICT_COUNT,
};

/* What a row of the isolation matrix has beside its figure. A figure that is unknown is NaN. */
struct pair_details {
    double busy_cores; /* The CPU use of both loads. */
    bool lacks_cores;
    /* The same pair's result with isolation off. VERDICT_NO_TARGET means that no control ran. */
    enum target_verdict control_verdict;
    double control_ratio;
    double p99_ns, p99_alone_ns; /* The victim's latency. */
};

/* A measured figure and its baseline. The report shows the median of each. */
struct report_row {
    char case_name[48], name[64];
    const char *baseline_name; /* NULL if the row has no baseline. */
    enum unit unit;
    struct target target;
    struct samples figure, baseline;
    struct pair_details pair; /* Zeroed unless the report `has_pairs`. */
    bool has_failed;          /* Some repeat could not be measured. */
    bool is_minor;            /* The row is left out of the terminal's table. */
};

double row_ratio(const struct report_row *row);
enum target_verdict row_judge(const struct report_row *row);

/* A zeroed struct is an empty report. */
struct report {
    const char *headings[2]; /* Replace the headings "CASE" and "WHAT", unless NULL. */
    bool has_pairs; /* The rows are pairs of the isolation matrix, which have more columns. */
    struct report_row *rows;
    size_t row_count;
    json_t *about;          /* An object of strings that describe the run, such as the device. */
    json_t *notes;          /* An array of strings. */
    json_t *plots;          /* See plot.h. */
    json_t *figures;        /* An object whose members are added to the JSON output. */
    json_t *baseline_names; /* An array of the strings that the rows point to. */
    bool is_out_of_memory;
};

/* Adds a copy of the row, under the given names. */
void report_add_row(struct report *report, const char *case_name, const char *name,
                    const struct report_row *row);
void report_add_fact(struct report *report, const char *key, const char *text);
void report_add_note(struct report *report, const char *format, ...) PRINTF_LIKE(2);
void report_free(struct report *report);

size_t report_count_verdicts(const struct report *report, enum target_verdict verdict);

/* Whether every row was measured, no target was missed, and some row could be judged. */
bool report_is_met(const struct report *report);

struct report_output {
    bool as_json;
    const char *html_path; /* Or NULL. */
    char **argv;           /* The command line, starting at the suite's name. */
};

/*
 * Records the command line and the versions, prints the report on stdout, and writes the page if
 * one is wanted. Returns 0, or a negative errno after logging the error.
 */
int report_deliver(struct report *report, const struct report_output *output);

/* Prints only the table. Returns 0, or a negative errno after logging the error. */
int report_print_table(const struct report *report);

/* The rest is shared by the terminal's table and the HTML page. */

#define REPORT_COLUMNS 10
#define REPORT_PAIR_COLUMNS 2

struct row_text {
    char cells[REPORT_COLUMNS + REPORT_PAIR_COLUMNS][64];
    size_t count;
};

/* Formats the headings if `row` is NULL. */
struct row_text report_format_row(const struct report *report, const struct report_row *row);
struct units_text report_format_value(double value, enum unit unit);
struct reason report_summary(const struct report *report);
