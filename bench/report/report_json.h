/* A report's JSON form, which docs/benchmarks/load-generator.md describes. */
#pragma once

#include "bench/report/report.h"

json_t *report_to_json(const struct report *report);

/*
 * Fills an empty report with the rows, facts and notes of a stored report. Returns 0, or -EINVAL
 * with the cause. Either way the caller frees the report.
 */
int report_read_json(struct report *report, const char *path, struct reason *reason);
