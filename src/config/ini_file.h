/* Reads an INI file, and puts its name and the line before whatever is wrong with it. */
#pragma once

#include "base/log.h"

struct ini_line {
    int number;
    const char *section; /* Empty before the first. */
    const char *key;     /* NULL on the line that begins a section. */
    const char *value;
};

/* Returns 0, or a negative errno with the cause. */
typedef int ini_line_handler(void *target, const struct ini_line *line, struct reason *reason);

/* Stops at the first error, and returns it. */
int ini_file_read(const char *path, ini_line_handler *handle, void *target, struct reason *reason);

/* Puts the place before the cause that `reason` holds. Returns -EINVAL. */
int ini_file_add_location(const char *path, int line_number, struct reason *reason);
