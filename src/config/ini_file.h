/*
 * Reads an INI file, and reports each error with its file name and line. The module has no state.
 */
#pragma once

#include "base/log.h"

struct ini_line {
    int number;
    const char *section; /* Empty before the first section. */
    const char *key;     /* NULL on the line that begins a section. */
    const char *value;
};

/* Returns 0, or a negative errno with the cause. */
typedef int ini_line_handler(void *target, const struct ini_line *line, struct reason *reason);

/* Calls `handle` for each section header and each key. Stops at the first error, and returns it. */
int ini_file_read(const char *path, ini_line_handler *handle, void *target, struct reason *reason);

/* Prefixes the message in `reason` with the file name and the line. Returns -EINVAL. */
int ini_file_add_location(const char *path, int line_number, struct reason *reason);
