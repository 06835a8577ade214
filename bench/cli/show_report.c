/*
 * bench-show: prints a stored report as a table, or compares it with the same benchmark's report
 * from another build. bench/run uses this program, and it is not installed.
 */
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

#include "bench/report/report_json.h"
#include "config/options.h"
#include "tools/common/subcommand.h"

/* A smaller change is not called a regression, however steady the samples are. */
#define LEAST_REGRESSION 0.1

struct show_options {
    const char *path, *other_path, *also_shown;
    bool shows_only_misses, omits_notes;
};

static int set_path(void *options, const char *text, struct reason *reason)
{
    (void)reason;
    ((struct show_options *)options)->path = text;
    return 0;
}

static int set_other_path(void *options, const char *text, struct reason *reason)
{
    (void)reason;
    ((struct show_options *)options)->other_path = text;
    return 0;
}

static int set_also(void *options, const char *text, struct reason *reason)
{
    (void)reason;
    ((struct show_options *)options)->also_shown = text;
    return 0;
}

OPTION_FLAG(set_misses, struct show_options, shows_only_misses)
OPTION_FLAG(set_no_notes, struct show_options, omits_notes)

static const struct command_spec command = {
    .name = "bench-show",
    .summary = "Prints a benchmark's JSON report as a table, and exits 1 if a target is missed.",
    .example = "bench-show --report new.json --against old.json",
    .options =
        (const struct option_spec[]){
            {"report", "FILE", "the report to print", set_path},
            {"against", "FILE", "take the baselines from this report, and judge regressions",
             set_other_path},
            {"misses", NULL, "print only the rows that missed or failed", set_misses},
            {"also", "PATTERN", "with --misses, also the cases that match, as in ksh", set_also},
            {"no-notes", NULL, "leave out the notes on the method", set_no_notes},
            {0},
        },
};

static const struct report_row *find_row(const struct report *report,
                                         const struct report_row *wanted)
{
    for (const struct report_row *row = report->rows; row < report->rows + report->row_count;
         row++) {
        if (row->unit == wanted->unit && strcmp(row->case_name, wanted->case_name) == 0 &&
            strcmp(row->name, wanted->name) == 0)
            return row;
    }
    return NULL;
}

/* A figure may be worse than the other build's by both spreads together. */
static struct target regression_target(const struct report_row *row)
{
    double factor =
        1 + fmax(LEAST_REGRESSION, samples_spread(&row->figure) + samples_spread(&row->baseline));

    if (!isfinite(row_ratio(row)) || row->unit == UNIT_COUNT || row->unit == UNIT_RATIO)
        return (struct target){0};
    if (row->unit == UNIT_BITS_PER_S || row->unit == UNIT_MESSAGES_PER_S)
        return (struct target){.at_least = 1 / factor};
    return (struct target){.at_most = factor};
}

static void compare(struct report *report, const struct report *other)
{
    for (struct report_row *row = report->rows; row < report->rows + report->row_count; row++) {
        const struct report_row *match = find_row(other, row);

        row->baseline_name = match ? "the other build" : NULL;
        row->baseline = match ? match->figure : (struct samples){0};
        row->pair = (struct pair_details){0};
        row->target = regression_target(row);
    }
    report->has_pairs = false;
}

static int show(const struct show_options *options, struct report *report, struct report *other)
{
    struct reason reason;

    if (report_read_json(report, options->path, &reason) ||
        (options->other_path && report_read_json(other, options->other_path, &reason))) {
        log_line("%s", reason.text);
        return EXIT_FAILURE;
    }
    if (report->has_pairs) {
        report->headings[0] = "ATTACKER";
        report->headings[1] = "VICTIM";
    }
    if (options->other_path)
        compare(report, other);
    if (options->other_path || options->omits_notes)
        json_array_clear(report->notes);
    for (size_t i = 0; options->shows_only_misses && i < report->row_count; i++)
        report->rows[i].is_minor =
            row_judge(&report->rows[i]) < VERDICT_MISSED &&
            (!options->also_shown ||
             fnmatch(options->also_shown, report->rows[i].case_name, FNM_EXTMATCH));
    return report_print_table(report) || report->is_out_of_memory || !report_is_met(report)
               ? EXIT_FAILURE
               : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct show_options options = {.path = "/dev/stdin"};
    struct report report = {0}, other = {0};
    enum options_outcome outcome = options_parse(&command, argc, argv, &options, NULL);

    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    int status = show(&options, &report, &other);
    report_free(&report);
    report_free(&other);
    return subcommand_finish(status);
}
