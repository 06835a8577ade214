#include "tools/common/columns.h"

#include <assert.h>
#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/log.h"

#define MAX_COLUMNS 16
#define MAX_TEXT_SIZE 512
#define GAP 2

static void add_cell(struct columns *columns, const char *text)
{
    char **cells = reallocarray(columns->cells, columns->count + 1, sizeof(*cells));

    if (cells)
        columns->cells = cells;
    if (cells && (cells[columns->count] = strdup(text)))
        columns->count++;
    else
        columns->is_out_of_memory = true;
}

void columns_add(struct columns *columns, const char *format, ...)
{
    char text[MAX_TEXT_SIZE];
    char *rest = text;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    while (rest)
        add_cell(columns, strsep(&rest, "\t"));
}

/* The text's width on a terminal. A CJK character takes two columns, and a combining mark none. */
static int width_of(const char *text)
{
    wchar_t wide[MAX_TEXT_SIZE];
    size_t length = mbstowcs(wide, text, MAX_TEXT_SIZE);
    int width = length == (size_t)-1 ? -1 : wcswidth(wide, length);

    return width < 0 ? (int)strlen(text) : width;
}

static void print_cells(const struct columns *columns)
{
    size_t per_row = strlen(columns->alignment);
    int widths[MAX_COLUMNS] = {0};
    int pending_spaces = 0; /* Printed only before text, so no line has trailing spaces. */

    assert(per_row > 0 && per_row <= MAX_COLUMNS);
    for (size_t i = 0; i < columns->count; i++)
        widths[i % per_row] = (int)max_u64(widths[i % per_row], width_of(columns->cells[i]));

    for (size_t i = 0; i < columns->count; i++) {
        const char *cell = columns->cells[i];
        size_t column = i % per_row;
        int padding = widths[column] - width_of(cell);
        int before = columns->alignment[column] == 'r' ? padding : 0;

        pending_spaces += before;
        if (*cell) {
            printf("%*s%s", pending_spaces, "", cell);
            pending_spaces = 0;
        }
        pending_spaces += padding - before + GAP;
        if (column == per_row - 1) {
            putchar('\n');
            pending_spaces = 0;
        }
    }
}

int columns_print(struct columns *columns)
{
    /* Names are UTF-8 whatever the user's locale. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t previous = uselocale(utf8);

    if (columns->is_out_of_memory)
        log_line("out of memory");
    else
        print_cells(columns);
    uselocale(previous);
    if (utf8)
        freelocale(utf8);
    for (size_t i = 0; i < columns->count; i++)
        free(columns->cells[i]);
    free(columns->cells);
    return columns->is_out_of_memory ? -ENOMEM : 0;
}
