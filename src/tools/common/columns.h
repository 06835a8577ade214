/* A table for the terminal, whose columns line up whatever UTF-8 its cells hold. */
#pragma once

#include <stdbool.h>

#include "base/util.h"

struct columns {
    const char *alignment; /* A letter for each column: 'l' for left or 'r' for right. */
    /* The rest starts zeroed. */
    char **cells;
    size_t count;
    bool is_out_of_memory;
};

/* Adds the cells that tabs divide the formatted text into. A row ends when it is full. */
void columns_add(struct columns *columns, const char *format, ...) PRINTF_LIKE(2);

/* Prints the table on stdout and frees it. Returns 0, or -ENOMEM having said so. */
int columns_print(struct columns *columns);
