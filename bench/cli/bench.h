/* What the suites of `fairverbs bench` share. Each gets its own name as argv[0]. */
#pragma once

#include "config/options.h"
#include "tools/common/report.h"

int command_bench_device(int argc, char **argv);
int command_bench_rpc(int argc, char **argv);
int command_bench_rma(int argc, char **argv);
int command_bench_swap(int argc, char **argv);
int command_bench_isolation(int argc, char **argv);
int command_bench_load(int argc, char **argv);
int command_bench_qp_scale(int argc, char **argv);

/* A suite's options begin with a struct report_output, which these set. */
int bench_set_json(void *output, const char *text, struct reason *reason);
int bench_set_html(void *output, const char *text, struct reason *reason);

// clang-format off
#define BENCH_OUTPUT_OPTIONS \
    {"json", NULL, "print JSON, with every sample", bench_set_json}, \
    {"html", "FILE", "also write a page with plots", bench_set_html}
// clang-format on

/* Delivers the report unless there was an error, and frees it. Returns the exit status. */
int bench_conclude(int error, struct report *report, const struct report_output *output);
