/* Prints a table on the terminal, with columns that stay aligned for any UTF-8 text. */
#pragma once

#include <stdbool.h>

#include "base/util.h"

struct columns {
    const char *alignment; /* A letter for each column: 'l' for left or 'r' for right. */
    /* The other members must start as zero. */
    char **cells;
    size_t count;
    bool is_out_of_memory;
};

/* Splits the formatted text at tabs, and adds the cells. A row ends when it is full. */
void columns_add(struct columns *columns, const char *format, ...) PRINTF_LIKE(2);

/* Prints the table on stdout, and frees it. Returns 0, or -ENOMEM after logging the error. */
int columns_print(struct columns *columns);
