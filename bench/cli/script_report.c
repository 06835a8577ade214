/*
 * bench-report: turns the samples of a benchmark script into the report of `fairverbs bench`. It is
 * not installed. bench/scripts/lib.sh writes these records to its input, one on each line:
 *
 *     row|CASE|NAME|UNIT|SAMPLES|BASELINE_NAME|BASELINE_SAMPLES|MIN_RATIO|MAX_RATIO
 *     failed|CASE
 *     note|TEXT
 *     about|KEY|TEXT
 *
 * Spaces separate the samples. A row's last four fields may be empty. Any other line is a message
 * from the script's set-up, and is copied to stderr.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/cli/output.h"
#include "bench/report/plot.h"
#include "tools/common/subcommand.h"

enum row_field {
    ROW_CASE,
    ROW_NAME,
    ROW_UNIT,
    ROW_SAMPLES,
    ROW_BASELINE_NAME,
    ROW_BASELINE_SAMPLES,
    ROW_MIN_RATIO,
    ROW_MAX_RATIO,
    ROW_FIELDS,
};

/* The units in which the stock programs print their figures. */
static const struct script_unit {
    const char *name;
    enum unit unit;
    double factor;
} script_units[] = {
    {"Gb/s", UNIT_BITS_PER_S, 1e9},
    {"MiB/s", UNIT_BITS_PER_S, 8 * MIB},
    {"M/s", UNIT_MESSAGES_PER_S, 1e6},
    {"k/s", UNIT_MESSAGES_PER_S, 1e3},
    {"ms", UNIT_NANOSECONDS, 1e6},
    {"us", UNIT_NANOSECONDS, 1e3},
    {"ns", UNIT_NANOSECONDS, 1},
    {"KiB", UNIT_BYTES, KIB},
    {"B", UNIT_BYTES, 1},
    {"count", UNIT_COUNT, 1},
    {"ratio", UNIT_RATIO, 1},
};

static const struct script_unit *find_unit(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(script_units); i++) {
        if (strcmp(script_units[i].name, name) == 0)
            return &script_units[i];
    }
    return NULL;
}

/* An empty text gives zero, which in a target means no bound. */
static bool parse_number(const char *text, double *number)
{
    char *end;

    *number = strtod(text, &end);
    return !*end && isfinite(*number);
}

/* Returns false unless the text is one to REPORT_MAX_REPEATS numbers. */
static bool parse_samples(char *text, double factor, struct samples *samples)
{
    char *rest;

    for (char *word = strtok_r(text, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        double value;

        if (samples->count == REPORT_MAX_REPEATS || !parse_number(word, &value))
            return false;
        samples_add(samples, value * factor);
    }
    return samples->count;
}

static bool parse_row(char **fields, struct report_row *row)
{
    const struct script_unit *unit = find_unit(fields[ROW_UNIT]);

    if (!unit || !parse_number(fields[ROW_MIN_RATIO], &row->target.at_least) ||
        !parse_number(fields[ROW_MAX_RATIO], &row->target.at_most))
        return false;
    row->unit = unit->unit;
    row->baseline_name = *fields[ROW_BASELINE_NAME] ? fields[ROW_BASELINE_NAME] : NULL;
    if (row->baseline_name &&
        !parse_samples(fields[ROW_BASELINE_SAMPLES], unit->factor, &row->baseline))
        return false;
    return parse_samples(fields[ROW_SAMPLES], unit->factor, &row->figure);
}

/* A record that cannot be read becomes a failed row, so that no target goes unjudged. */
static void add_row(struct report *report, char *text)
{
    struct report_row row = {0};
    char *fields[ROW_FIELDS];

    for (enum row_field field = 0; field < ROW_FIELDS; field++)
        fields[field] = strsep(&text, "|");
    row.has_failed = text || !fields[ROW_FIELDS - 1] || !parse_row(fields, &row);
    report_add_row(report, fields[ROW_CASE], fields[ROW_NAME] ? fields[ROW_NAME] : "", &row);
}

/* Returns the text after `prefix`, or NULL if the line does not start with it. */
static char *after(char *line, const char *prefix)
{
    return strncmp(line, prefix, strlen(prefix)) == 0 ? line + strlen(prefix) : NULL;
}

static void add_line(struct report *report, char *line)
{
    char *text;

    if ((text = after(line, "row|"))) {
        add_row(report, text);
    } else if ((text = after(line, "failed|"))) {
        report_add_row(report, text, "", &(struct report_row){.has_failed = true});
    } else if ((text = after(line, "note|"))) {
        report_add_note(report, "%s", text);
    } else if ((text = after(line, "about|"))) {
        const char *key = strsep(&text, "|");

        report_add_fact(report, key, text ? text : "");
    } else if (*line) {
        fprintf(stderr, "%s\n", line);
    }
}

static const struct command_spec command = {
    .name = "bench-report",
    .summary = "Judges and prints the figures that a script in bench/scripts has measured.",
    .example = "bench/scripts/hosts build latency --json",
    .options = (const struct option_spec[]){OUTPUT_OPTIONS, {0}},
};

int main(int argc, char **argv)
{
    struct report_output output = {.argv = (char *[]){"script", NULL}};
    enum options_outcome outcome = options_parse(&command, argc, argv, &output, NULL);

    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    struct report report = {0};
    char *line = NULL;
    size_t size = 0;

    while (getline(&line, &size, stdin) > 0) {
        line[strcspn(line, "\n")] = '\0';
        add_line(&report, line);
    }
    free(line);
    plot_add_margins(&report);
    return subcommand_finish(output_finish(0, &report, &output));
}
