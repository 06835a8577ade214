/*
 * A suite is a table of cases. A case is a named scenario, with the rows to report from it and
 * their targets. bench/report/report.h judges and prints the rows.
 */
#pragma once

#include "bench/harness/scenario.h"
#include "bench/report/report.h"

#define SUITE_MAX_CASES 160
#define CASE_MAX_ROWS 4

struct row_spec {
    const char *name; /* NULL ends the rows. */
    enum quantity figure;
    /* With QUANTITY_NONE, the target applies to the figure and not to a ratio. */
    enum quantity baseline;
    struct target target;
};

struct bench_case {
    const char *name;
    const char *summary;
    struct scenario scenario;
    struct row_spec rows[CASE_MAX_ROWS];
};

struct suite {
    const struct bench_case *cases;
    size_t count;
    void (*add_plots)(struct report *report); /* Or NULL. */
};

/* Zeroed memory selects every case. */
struct suite_selection {
    bool is_narrowed;
    bool has[SUITE_MAX_CASES];
};

/* Adds the cases that a list such as "idle,window-*" matches. Returns 0 or -EINVAL. */
int suite_select(const struct suite *suite, const char *names, struct suite_selection *selection,
                 struct reason *reason);

static inline bool selection_has(const struct suite_selection *selection, size_t index)
{
    return !selection->is_narrowed || selection->has[index];
}

/*
 * Runs the selected cases `repeats` times, with progress on stderr, and fills `report`, which must
 * be empty. A case that fails is marked as failed, and the others still run. Returns 0, or a
 * negative errno if a program is missing or the user interrupts.
 */
int suite_run(const struct suite *suite, const struct suite_selection *selection, unsigned repeats,
              struct report *report);
