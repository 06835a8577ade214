#include "tools/top/top.h"

#include <stdio.h>
#include <strings.h>

#include "tools/inspect/watch_options.h"
#include "tools/top/screen.h"

struct top {
    struct watch_options options;
    struct top_table table;
    bool has_reported;
};

static int set_sort(void *top, const char *text, struct reason *reason)
{
    for (enum column column = 0; column < COLUMN_HISTORY; column++) {
        if (strcasecmp(text, top_columns[column].name) == 0) {
            ((struct top *)top)->table.sorted_by = column;
            return 0;
        }
    }
    return reason_set(reason, -EINVAL,
                      "give name, class, bandwidth, messages, share, qps, held, p50, p99 or p99.9");
}

static const struct command_spec command = {
    .name = "fairverbs top",
    .summary = "Shows who uses each port and who waits: accounts, tenants, and on a real device\n"
               "what is outside our control. Into a pipe it prints one report as plain text.",
    .example = "fairverbs top --sort p99",
    .options =
        (const struct option_spec[]){
            {"sort", "COLUMN", "sort by the column of this heading (default: bandwidth)", set_sort},
            WATCH_TIME_OPTIONS,
            WATCH_PLACE_OPTIONS,
            {0},
        },
};

static int report(void *context, const struct snapshot_interval *interval)
{
    struct top *top = context;

    if (top_table_update(&top->table, interval)) {
        log_line("out of memory");
        return -ENOMEM;
    }
    if (interval->now->status_error && !top->has_reported)
        log_line("%s", interval->now->status_reason.text);
    if (top->has_reported && !top->options.as_json)
        putchar('\n');
    top->has_reported = true;
    return top->options.as_json ? top_table_print_json(&top->table, interval)
                                : top_table_print(&top->table);
}

int command_top(int argc, char **argv)
{
    struct top top = {.table.sorted_by = COLUMN_BANDWIDTH};

    enum options_outcome outcome = options_parse(&command, argc, argv, &top, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    struct watch watch = watch_with_defaults(&top.options, false);
    int error = top.options.as_json ? -ENOTTY : screen_run(&watch, &top.table);
    if (error == -ENOTTY) {
        watch = watch_with_defaults(&top.options, true);
        error = watch_repeat(&watch, report, &top);
    }
    top_table_free(&top.table);
    return error ? 1 : 0;
}
