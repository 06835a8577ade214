#include "tools/top/top.h"

#include <stdio.h>
#include <strings.h>

#include "tools/inspect/watch_options.h"
#include "tools/top/screen.h"

struct top {
    struct watch_options options;
    struct survey survey;
    bool has_reported;
};

static int set_sort(void *top, const char *text, struct reason *reason)
{
    for (enum column column = 0; column < COLUMN_HISTORY; column++) {
        if (strcasecmp(text, survey_columns[column].name) == 0) {
            ((struct top *)top)->survey.sorted_by = column;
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

static int report(void *context, const struct reading_interval *interval)
{
    struct top *top = context;

    if (survey_update(&top->survey, interval)) {
        log_line("out of memory");
        return -ENOMEM;
    }
    if (interval->now->absence && !top->has_reported)
        log_line("%s", interval->now->absence_reason.text);
    if (top->has_reported && !top->options.as_json)
        putchar('\n');
    top->has_reported = true;
    return top->options.as_json ? survey_print_json(&top->survey, interval)
                                : survey_print(&top->survey);
}

int command_top(int argc, char **argv)
{
    struct top top = {.survey.sorted_by = COLUMN_BANDWIDTH};

    enum options_outcome outcome = options_parse(&command, argc, argv, &top, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    struct watch watch = watch_settle(&top.options, false);
    int error = top.options.as_json ? -ENOTTY : screen_run(&watch, &top.survey);
    if (error == -ENOTTY) {
        watch = watch_settle(&top.options, true);
        error = watch_repeat(&watch, report, &top);
    }
    survey_free(&top.survey);
    return error ? 1 : 0;
}
