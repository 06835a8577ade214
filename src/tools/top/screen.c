#include "tools/top/screen.h"

#include <curses.h>
#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>
#include <wchar.h>

#include "base/units.h"

#define NARROWEST_NAME 14
#define WIDEST_NAME 48
#define LINES_ABOVE 2
/* The first interval is short, so that the screen is not empty for long. */
#define FIRST_INTERVAL_NS (250 * MILLISECOND)

struct screen {
    const struct watch *watch;
    struct top_table *table;
    struct host_snapshot snapshots[2];
    uint64_t interval_count;
    long top;                 /* The first row in view. */
    int widths[COLUMN_COUNT]; /* Zero for a column that does not fit. */
};

static const struct host_snapshot *latest(const struct screen *screen)
{
    return &screen->snapshots[screen->interval_count % 2];
}

/*
 * Chooses the columns that fit the terminal, in order of rank. The name gets the remaining width.
 */
static void lay_out(struct screen *screen)
{
    int free_width = COLS - NARROWEST_NAME;

    memset(screen->widths, 0, sizeof(screen->widths));
    /* The sort column has rank -1, so it is placed first. */
    for (int rank = -1; rank < COLUMN_COUNT; rank++) {
        for (enum column column = COLUMN_NAME + 1; column < COLUMN_COUNT; column++) {
            const struct column_spec *spec = &top_columns[column];

            if ((column == screen->table->sorted_by ? -1 : spec->rank) == rank &&
                spec->width < free_width) {
                screen->widths[column] = spec->width;
                free_width -= spec->width + 1;
            }
        }
    }
    screen->widths[COLUMN_NAME] = (int)min_u64(NARROWEST_NAME + free_width, WIDEST_NAME);
}

/* Draws the text, cut or padded to `width`. Characters that the terminal lacks become '?'. */
static void draw_text(const char *text, int width, bool aligns_right)
{
    mbstate_t state = {0};

    for (int padding = aligns_right ? width - (int)strlen(text) : 0; padding > 0;
         padding--, width--)
        addch(' ');
    while (*text) {
        wchar_t letter;
        size_t size = mbrtowc(&letter, text, strlen(text), &state);

        if (size > MB_LEN_MAX || wcwidth(letter) < 0) {
            letter = '?';
            size = 1;
            state = (mbstate_t){0};
        }
        if (wcwidth(letter) > width)
            break;
        addnwstr(&letter, 1);
        width -= wcwidth(letter);
        text += size;
    }
    for (; width > 0; width--)
        addch(' ');
}

/* Draws a sparkline of the row's bandwidth, scaled to the row's own peak. */
static void draw_history(const struct top_row *row)
{
    const wchar_t *bars = strcmp(nl_langinfo(CODESET), "UTF-8") == 0 ? L"▁▂▃▄▅▆▇█" : L"_.,-=+*#";
    float peak = 1;

    for (size_t i = 0; i < TOP_HISTORY; i++)
        peak = fmaxf(peak, row->history[i]);
    for (size_t i = 0; i < TOP_HISTORY; i++) {
        if (isnan(row->history[i]))
            addch(' ');
        else
            addnwstr(&bars[lroundf(row->history[i] / peak * (float)(wcslen(bars) - 1))], 1);
    }
}

/* Draws the headings if `row` is NULL. */
static void draw_row(const struct screen *screen, int line, const struct top_row *row)
{
    move(line, 0);
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        if (!screen->widths[column])
            continue;
        attrset(!row ? A_REVERSE : row->kind == ROW_PORT ? A_BOLD : A_NORMAL);
        if (column != COLUMN_NAME)
            addch(' ');
        if (!row && column == screen->table->sorted_by)
            attrset(A_BOLD | A_UNDERLINE);
        if (row && column == COLUMN_HISTORY)
            draw_history(row);
        else
            draw_text(row ? top_table_format(row, column).text : top_columns[column].heading,
                      screen->widths[column], column > COLUMN_CLASS && column < COLUMN_HISTORY);
    }
    attrset(A_NORMAL);
}

static void draw(struct screen *screen)
{
    const struct top_table *table = screen->table;
    long other_lines = LINES_ABOVE + (table->latency_target_ns != 0);
    long shown = LINES > other_lines ? LINES - other_lines : 0, count = (long)table->count;
    struct reason title;

    screen->top = screen->top > count - shown ? count - shown : screen->top;
    screen->top = screen->top < 0 ? 0 : screen->top;
    if (latest(screen)->status_error)
        title = latest(screen)->status_reason;
    else
        reason_set(&title, 0, "by %s%s, rows %ld-%ld of %ld;  < > sort  r reverse  q quit",
                   top_columns[table->sorted_by].name, table->is_reversed ? " reversed" : "",
                   (long)min_u64(screen->top + 1, count), (long)min_u64(screen->top + shown, count),
                   count);
    erase();
    lay_out(screen);
    move(0, 0);
    draw_text(title.text, COLS, false);
    if (LINES >= LINES_ABOVE)
        draw_row(screen, 1, NULL);
    for (long i = 0; i < shown && screen->top + i < count; i++)
        draw_row(screen, (int)(LINES_ABOVE + i), &table->rows[table->order[screen->top + i]]);
    if (table->latency_target_ns && LINES >= other_lines) {
        move(LINES - 1, 0);
        draw_text(top_table_describe_target(table).text, COLS - 1, false);
    }
    refresh();
}

/* Returns false to quit. */
static bool handle_key(struct screen *screen, int key)
{
    struct top_table *table = screen->table;
    long page = LINES - LINES_ABOVE;

    if (key == '<' || key == KEY_LEFT)
        table->sorted_by = (table->sorted_by + COLUMN_HISTORY - 1) % COLUMN_HISTORY;
    else if (key == '>' || key == KEY_RIGHT)
        table->sorted_by = (table->sorted_by + 1) % COLUMN_HISTORY;
    else if (key == 'r')
        table->is_reversed = !table->is_reversed;
    else if (key == KEY_UP || key == KEY_DOWN)
        screen->top += key == KEY_UP ? -1 : 1;
    else if (key == KEY_PPAGE || key == KEY_NPAGE)
        screen->top += key == KEY_PPAGE ? -page : page;
    else if (key == KEY_HOME || key == KEY_END)
        screen->top = key == KEY_HOME ? 0 : (long)table->count;
    top_table_sort(table);
    return key != 'q' && key != 'Q';
}

/*
 * Handles keys until the deadline. Returns false to quit. After the terminal has hung up, getch()
 * fails at once, so that case must quit too.
 */
static bool interact_until(struct screen *screen, uint64_t deadline_ns)
{
    for (uint64_t now_ns; (now_ns = clock_now_ns()) < deadline_ns;) {
        draw(screen);
        timeout((int)((deadline_ns - now_ns) / MILLISECOND + 1));

        int key = getch();
        if (key == ERR ? !isatty(STDIN_FILENO) : !handle_key(screen, key))
            return false;
    }
    return true;
}

static int show(struct screen *screen)
{
    const struct watch *watch = screen->watch;
    uint64_t interval_ns = min_u64(watch->interval_ns, FIRST_INTERVAL_NS);
    int error = 0;

    while (!error && interact_until(screen, latest(screen)->now_ns + interval_ns) &&
           (!watch->count || screen->interval_count < watch->count)) {
        const struct host_snapshot *before = latest(screen);

        host_snapshot_take(&screen->snapshots[++screen->interval_count % 2], watch);
        error =
            top_table_update(screen->table, &(struct snapshot_interval){before, latest(screen)});
        interval_ns = watch->interval_ns;
    }
    return error;
}

static int open_and_show(struct screen *screen)
{
    setlocale(LC_CTYPE, "");

    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal)
        return -ENOTTY;

    int error = -ENOTTY;
    if (tigetstr("cup")) {
        cbreak();
        noecho();
        keypad(stdscr, true);
        curs_set(0);
        error = show(screen);
    }
    endwin();
    delscreen(terminal);
    if (error == -ENOMEM)
        log_line("out of memory");
    return error;
}

int screen_run(const struct watch *watch, struct top_table *table)
{
    static struct screen screen;
    struct reason reason;

    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return -ENOTTY;
    screen.watch = watch;
    screen.table = table;
    host_snapshot_take(screen.snapshots, watch);

    int error = host_snapshot_check(screen.snapshots, watch, &reason);
    if (error)
        log_line("%s", reason.text);
    else
        error = open_and_show(&screen);
    host_snapshot_free(&screen.snapshots[0]);
    host_snapshot_free(&screen.snapshots[1]);
    return error;
}
