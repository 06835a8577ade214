/* A report as one HTML file, which runs no script and fetches nothing. */
#pragma once

#include <stdio.h>

#include "tools/common/report.h"

/* So that a long run is not wasted. Returns 0, or -EINVAL with the cause. */
int page_check_path(const char *path, struct reason *reason);

/* Returns 0, or a negative errno having said why. */
int page_write(const struct report *report, const char *suite, const char *path);

/* Writes any text so that it stays text. */
void page_print_text(FILE *to, const char *text);
