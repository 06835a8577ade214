/* Writes a benchmark's report as one HTML file, which runs no script and fetches nothing. */
#pragma once

#include <stdio.h>

#include "bench/report/report.h"

/* Checks before a long run that the page can be written. Returns 0, or -EINVAL with the cause. */
int page_check_path(const char *path, struct reason *reason);

/* Returns 0, or a negative errno after logging the error. */
int page_write(const struct report *report, const char *suite, const char *path);

/* Writes text with HTML's special characters escaped. */
void page_print_text(FILE *to, const char *text);
