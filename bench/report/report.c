#include "bench/report/report.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/os/self.h"
#include "bench/report/page.h"
#include "bench/report/report_json.h"
#include "tools/common/columns.h"
#include "tools/common/command.h"

static const char *const verdict_names[VERDICT_COUNT] = {
    [VERDICT_NO_TARGET] = "",
    [VERDICT_MET] = "met",
    [VERDICT_NOT_CONTESTED] = "not contested",
    [VERDICT_CANNOT_JUDGE] = "cannot judge *",
    [VERDICT_MISSED] = "MISSED",
    [VERDICT_FAILED] = "FAILED",
};

/* JSON strings must be UTF-8, but a path or a host name may hold any bytes. */
static json_t *text_to_json(const char *text)
{
    json_t *string = json_string(text);
    char *copy = string ? NULL : strdup(text);

    for (char *each = copy; each && *each; each++)
        *each = *each & 0x80 ? '?' : *each;
    if (copy)
        string = json_string(copy);
    free(copy);
    return string;
}

/* Returns a copy that fits a cell of the table, and that lasts as long as the report. */
static const char *keep_baseline_name(struct report *report, const char *name)
{
    struct row_text text;

    snprintf(*text.cells, sizeof(*text.cells), "%s", name);
    if (!report->baseline_names)
        report->baseline_names = json_array();

    json_t *copy = text_to_json(*text.cells);
    if (json_array_append_new(report->baseline_names, copy) == 0)
        return json_string_value(copy);
    report->is_out_of_memory = true;
    return "";
}

void report_add_row(struct report *report, const char *case_name, const char *name,
                    const struct report_row *row)
{
    struct report_row *rows = reallocarray(report->rows, report->row_count + 1, sizeof(*rows));

    report->is_out_of_memory |= !rows;
    if (!rows)
        return;
    report->rows = rows;

    struct report_row *added = memcpy(&rows[report->row_count++], row, sizeof(*row));
    snprintf(added->case_name, sizeof(added->case_name), "%s", case_name);
    snprintf(added->name, sizeof(added->name), "%s", name);
    if (row->baseline_name)
        added->baseline_name = keep_baseline_name(report, row->baseline_name);
}

void report_add_fact(struct report *report, const char *key, const char *text)
{
    if (!report->about)
        report->about = json_object();
    report->is_out_of_memory |=
        !text || json_object_set_new(report->about, key, text_to_json(text));
}

void report_add_note(struct report *report, const char *format, ...)
{
    char text[2000];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (!report->notes)
        report->notes = json_array();
    report->is_out_of_memory |= json_array_append_new(report->notes, text_to_json(text));
}

void report_free(struct report *report)
{
    free(report->rows);
    json_decref(report->about);
    json_decref(report->notes);
    json_decref(report->plots);
    json_decref(report->figures);
    json_decref(report->baseline_names);
    *report = (struct report){0};
}

static int compare_values(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

double samples_median(const struct samples *samples)
{
    struct samples sorted = *samples;

    if (sorted.count == 0)
        return NAN;
    qsort(sorted.values, sorted.count, sizeof(*sorted.values), compare_values);
    return (sorted.values[(sorted.count - 1) / 2] + sorted.values[sorted.count / 2]) / 2;
}

double samples_spread(const struct samples *samples)
{
    double least = INFINITY, most = -INFINITY;

    for (size_t i = 0; i < samples->count; i++) {
        least = fmin(least, samples->values[i]);
        most = fmax(most, samples->values[i]);
    }
    return samples->count < 2 ? NAN
           : most == least    ? 0
                              : (most - least) / 2 / samples_median(samples);
}

double row_ratio(const struct report_row *row)
{
    return samples_median(&row->figure) / samples_median(&row->baseline);
}

enum target_verdict row_judge(const struct report_row *row)
{
    const struct target *target = &row->target;
    double value = row->baseline_name ? row_ratio(row) : samples_median(&row->figure);

    if (row->has_failed)
        return VERDICT_FAILED;
    if (!target->at_least && !target->at_most)
        return VERDICT_NO_TARGET;
    if (row->pair.lacks_cores)
        return VERDICT_CANNOT_JUDGE;
    if (!isfinite(value) || value < target->at_least ||
        (target->at_most && value > target->at_most))
        return VERDICT_MISSED;
    switch (row->pair.control_verdict) {
    case VERDICT_NO_TARGET:
    case VERDICT_MISSED:
        return VERDICT_MET;
    case VERDICT_MET:
        return VERDICT_NOT_CONTESTED;
    default:
        return row->pair.control_verdict;
    }
}

size_t report_count_verdicts(const struct report *report, enum target_verdict verdict)
{
    size_t count = 0;

    for (size_t i = 0; i < report->row_count; i++)
        count += row_judge(&report->rows[i]) == verdict;
    return count;
}

bool report_is_met(const struct report *report)
{
    size_t unjudged = report_count_verdicts(report, VERDICT_CANNOT_JUDGE);

    return !report_count_verdicts(report, VERDICT_MISSED) &&
           !report_count_verdicts(report, VERDICT_FAILED) &&
           (!unjudged || unjudged < report->row_count);
}

static struct units_text format_number(double value, int digits, const char *suffix)
{
    struct units_text out;

    snprintf(out.text, sizeof(out.text), "%.*g%s", digits, value, suffix);
    return out;
}

struct units_text report_format_value(double value, enum unit unit)
{
    if (!isfinite(value))
        return isnan(value) ? (struct units_text){""} : (struct units_text){"never"};
    switch (unit) {
    case UNIT_BITS_PER_S:
        return units_format_si(value, "b/s");
    case UNIT_MESSAGES_PER_S:
        return units_format_si(value, "/s");
    case UNIT_NANOSECONDS:
        return units_format_time(value);
    case UNIT_BYTES:
        return units_format_size(value);
    case UNIT_COUNT:
        return format_number(value, 15, "");
    case UNIT_CORES:
        return format_number(value * 100, value < 10 ? 3 : 6, "%");
    default:
        return format_number(value, 3, "");
    }
}

static struct units_text format_bound(const struct report_row *row, double bound)
{
    return row->baseline_name ? format_number(bound, 3, "") : report_format_value(bound, row->unit);
}

static void format_target(const struct report_row *row, char *cell)
{
    struct units_text low = format_bound(row, row->target.at_least);
    struct units_text high = format_bound(row, row->target.at_most);

    if (row->target.at_least && row->target.at_most)
        sprintf(cell, "%s to %s", low.text, high.text);
    else if (row->target.at_least)
        sprintf(cell, ">= %s", low.text);
    else if (row->target.at_most)
        sprintf(cell, "<= %s", high.text);
}

static struct row_text format_headings(const struct report *report)
{
    struct row_text text = {.cells = {"CASE", "WHAT", "FIGURE", "", "BASELINE", "", "", "RATIO",
                                      "TARGET", "", "OFF", "P99"}};
    bool compares = false;

    for (size_t i = 0; i < report->row_count; i++)
        compares |=
            report->rows[i].baseline_name || row_judge(&report->rows[i]) != VERDICT_NO_TARGET;
    for (size_t i = 0; i < REPORT_COLUMNS; i++) {
        if (i < ARRAY_SIZE(report->headings) ? report->headings[i] != NULL : i > 2 && !compares)
            snprintf(text.cells[i], sizeof(text.cells[i]), "%s",
                     i < ARRAY_SIZE(report->headings) ? report->headings[i] : "");
    }
    return text;
}

static void format_ratio(double ratio, char *cell)
{
    if (!isnan(ratio))
        sprintf(cell, ratio < 1e9 ? "%.3f" : "%.3g", ratio);
}

/* Fills two cells, with the median and the spread. */
static void format_samples(const struct samples *samples, enum unit unit, char *median,
                           char *spread)
{
    stpcpy(median, report_format_value(samples_median(samples), unit).text);
    if (isfinite(samples_spread(samples)))
        sprintf(spread, "±%.0f%%", fmin(100 * samples_spread(samples), 9999));
}

static struct row_text format_figures(const struct report_row *row)
{
    struct row_text text = {0};

    stpcpy(text.cells[0], row->case_name);
    stpcpy(text.cells[1], row->name);
    format_samples(&row->figure, row->unit, text.cells[2], text.cells[3]);
    format_samples(&row->baseline, row->unit, text.cells[4], text.cells[5]);
    stpcpy(text.cells[6], row->baseline_name ? row->baseline_name : "");
    format_ratio(row_ratio(row), text.cells[7]);
    format_target(row, text.cells[8]);
    stpcpy(text.cells[9], verdict_names[row_judge(row)]);
    format_ratio(row->pair.control_ratio, text.cells[10]);
    stpcpy(text.cells[11], report_format_value(row->pair.p99_ns, UNIT_NANOSECONDS).text);
    return text;
}

struct row_text report_format_row(const struct report *report, const struct report_row *row)
{
    struct row_text text = row ? format_figures(row) : format_headings(report);

    text.count = REPORT_COLUMNS + (report->has_pairs ? REPORT_PAIR_COLUMNS : 0);
    return text;
}

struct reason report_summary(const struct report *report)
{
    static const char *const other_sentences[VERDICT_COUNT] = {
        [VERDICT_NOT_CONTESTED] = "Not contested",
        [VERDICT_CANNOT_JUDGE] = "Cannot judge",
        [VERDICT_FAILED] = "Figures that could not be measured",
    };
    struct reason summary = {""};
    char *end = summary.text;

    if (report_count_verdicts(report, VERDICT_NO_TARGET) < report->row_count)
        end += sprintf(end, "Targets: %zu met, %zu missed.",
                       report_count_verdicts(report, VERDICT_MET),
                       report_count_verdicts(report, VERDICT_MISSED));
    for (enum target_verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        size_t count = report_count_verdicts(report, verdict);

        if (count && other_sentences[verdict])
            end += sprintf(end, " %s: %zu.", other_sentences[verdict], count);
    }
    return summary;
}

static void add_cells(struct columns *columns, const struct row_text *text)
{
    for (size_t i = 0; i < text->count; i++)
        columns_add(columns, "%s", text->cells[i]);
}

int report_print_table(const struct report *report)
{
    struct columns columns = {.alignment = report->has_pairs ? "llrlrllrllrr" : "llrlrllrll"};
    struct row_text text = report_format_row(report, NULL);
    const char *case_name = "",
               *isolation = json_string_value(json_object_get(report->about, "isolation"));

    if (isolation)
        printf("Device: %s\nIsolation: %s\n\n",
               json_string_value(json_object_get(report->about, "device")), isolation);
    add_cells(&columns, &text);
    for (const struct report_row *row = report->rows; row < report->rows + report->row_count;
         row++) {
        if (row->is_minor)
            continue;
        text = report_format_row(report, row);
        if (strcmp(case_name, row->case_name) == 0)
            *text.cells[0] = '\0';
        case_name = row->case_name;
        add_cells(&columns, &text);
    }

    int error = columns_print(&columns);
    for (size_t i = 0; i < json_array_size(report->notes); i++)
        printf("%s%s\n", i ? "" : "\n", json_string_value(json_array_get(report->notes, i)));
    if (*report_summary(report).text)
        printf("\n%s\n", report_summary(report).text);
    return error;
}

static void add_run_metadata(struct report *report, char **argv)
{
    char *words = command_quote(argv), *command = NULL, text[400];
    struct utsname system;
    struct tm today;

    if (!words || asprintf(&command, "fairverbs bench %s", words) < 0)
        command = NULL;
    /* A benchmark script supplies its own command line. */
    if (!json_object_get(report->about, "command"))
        report_add_fact(report, "command", command);
    free(command);
    free(words);
    uname(&system);
    report_add_fact(report, "fairverbs", FAIRVERBS_VERSION);
    report_add_fact(report, "libibverbs", IBVERBS_VERSION);
    snprintf(text, sizeof(text), "%s %s, %s, %u cores", system.sysname, system.release,
             system.machine, self_count_cores());
    report_add_fact(report, "system", text);
    strftime(text, sizeof(text), "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &today));
    report_add_fact(report, "date", text);
}

int report_deliver(struct report *report, const struct report_output *output)
{
    add_run_metadata(report, output->argv);
    if (report->is_out_of_memory) {
        log_line("out of memory");
        return -ENOMEM;
    }

    int error =
        output->as_json ? json_output_print(report_to_json(report)) : report_print_table(report);
    int page_error = output->html_path ? page_write(report, output->argv[0], output->html_path) : 0;
    return error ? error : page_error;
}
