/* The --json and --html options of every benchmark, and the exit status that a report leads to. */
#pragma once

#include "bench/report/report.h"
#include "config/options.h"

/* A benchmark's options struct must begin with a struct report_output, which these fill in. */
int output_set_json(void *output, const char *text, struct reason *reason);
int output_set_html(void *output, const char *text, struct reason *reason);

// clang-format off
#define OUTPUT_OPTIONS \
    {"json", NULL, "print JSON, with every sample", output_set_json}, \
    {"html", "FILE", "also write a page with plots", output_set_html}
// clang-format on

/*
 * Prints the report unless `error` is set, and frees it. Returns EXIT_SUCCESS only if
 * report_is_met().
 */
int output_finish(int error, struct report *report, const struct report_output *output);
