#include "tools/counters/counters.h"

#include <stdio.h>

#include "tools/counters/analysis.h"
#include "tools/inspect/watch_options.h"

struct counters {
    struct watch_options options;
    bool shows_all, has_reported;
};

OPTION_FLAG(set_all, struct counters, shows_all)

static const struct command_spec command = {
    .name = "fairverbs counters",
    .summary = "Shows each port's raw counters, an analysis beside them, and the likely\n"
               "bottleneck. A real device needs no daemon.",
    .example = "fairverbs counters --device mlx5_0 --interval 2s",
    .options =
        (const struct option_spec[]){
            {"all", NULL, "also ethtool's that are zero, and all of a software device's", set_all},
            WATCH_TIME_OPTIONS,
            WATCH_PLACE_OPTIONS,
            {0},
        },
};

static int report(void *context, const struct snapshot_interval *interval)
{
    struct counters *counters = context;

    if (counters->options.as_json)
        return analysis_print_json(interval);
    if (counters->has_reported)
        putchar('\n');
    counters->has_reported = true;
    return analysis_print(interval, counters->shows_all);
}

int command_counters(int argc, char **argv)
{
    struct counters counters = {.options.watch.wants_counters = true};

    enum options_outcome outcome = options_parse(&command, argc, argv, &counters, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    struct watch watch = watch_with_defaults(&counters.options, true);
    return watch_repeat(&watch, report, &counters) ? 1 : 0;
}
