#include "bench/report/report.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/os/self.h"
#include "bench/report/page.h"
#include "tools/common/columns.h"
#include "tools/common/command.h"

#define FORMAT_VERSION 1

static const struct {
    const char *in_table, *in_json;
} verdict_names[VERDICT_COUNT] = {
    [VERDICT_NO_TARGET] = {"", "reported"},
    [VERDICT_MET] = {"met", "met"},
    [VERDICT_NOT_CONTESTED] = {"not contested", "not contested"},
    [VERDICT_CANNOT_JUDGE] = {"cannot judge *", "cannot judge"},
    [VERDICT_MISSED] = {"MISSED", "missed"},
    [VERDICT_FAILED] = {"FAILED", "failed"},
};

/* The suffix that each unit adds to a JSON key. */
static const char *const unit_suffixes[] = {
    [UNIT_BITS_PER_S] = "bps", [UNIT_MESSAGES_PER_S] = "per_s",
    [UNIT_NANOSECONDS] = "ns", [UNIT_BYTES] = "bytes",
    [UNIT_CORES] = "cores",    [UNIT_CALLS_PER_REQUEST] = "per_request",
    [UNIT_COUNT] = "count",    [UNIT_RATIO] = "ratio",
};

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
}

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
    struct row_text text = {
        .cells = {"CASE", "WHAT", "FIGURE", "BASELINE", "", "RATIO", "TARGET", "", "OFF", "P99"}};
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

static struct row_text format_figures(const struct report_row *row)
{
    struct row_text text = {0};

    stpcpy(text.cells[0], row->case_name);
    stpcpy(text.cells[1], row->name);
    stpcpy(text.cells[2], report_format_value(samples_median(&row->figure), row->unit).text);
    stpcpy(text.cells[3], report_format_value(samples_median(&row->baseline), row->unit).text);
    stpcpy(text.cells[4], row->baseline_name ? row->baseline_name : "");
    format_ratio(row_ratio(row), text.cells[5]);
    format_target(row, text.cells[6]);
    stpcpy(text.cells[7], verdict_names[row_judge(row)].in_table);
    format_ratio(row->pair.control_ratio, text.cells[8]);
    stpcpy(text.cells[9], report_format_value(row->pair.p99_ns, UNIT_NANOSECONDS).text);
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

static int print_table(const struct report *report)
{
    struct columns columns = {.alignment = report->has_pairs ? "llrrlrllrr" : "llrrlrll"};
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

static json_t *samples_to_json(const struct samples *samples, const char *name, const char *suffix)
{
    json_t *values = json_array();

    for (size_t i = 0; i < samples->count; i++)
        json_array_append_new(values, json_output_number(samples->values[i]));
    return json_pack("{s:s, s+:o, s+:o}", "name", name, "median_", suffix,
                     json_output_number(samples_median(samples)), "samples_", suffix, values);
}

static json_t *target_to_json(const struct report_row *row)
{
    const char *suffix = row->baseline_name ? "ratio" : unit_suffixes[row->unit];
    const struct target *target = &row->target;

    if (!target->at_least && !target->at_most)
        return json_null();
    return json_pack("{s+:o*, s+:o*}", "min_", suffix,
                     target->at_least ? json_real(target->at_least) : NULL, "max_", suffix,
                     target->at_most ? json_real(target->at_most) : NULL);
}

static json_t *pair_to_json(const struct pair_details *pair)
{
    json_t *control =
        pair->control_verdict == VERDICT_NO_TARGET
            ? json_null()
            : json_pack("{s:o, s:s}", "ratio", json_output_number(pair->control_ratio), "verdict",
                        verdict_names[pair->control_verdict].in_json);

    return json_pack("{s:o, s:o, s:o, s:o}", "control", control, "busy_cores",
                     json_output_number(pair->busy_cores), "p99_ns",
                     json_output_number(pair->p99_ns), "p99_alone_ns",
                     json_output_number(pair->p99_alone_ns));
}

static json_t *row_to_json(const struct report_row *row)
{
    const char *suffix = unit_suffixes[row->unit];
    json_t *baseline = row->baseline_name
                           ? samples_to_json(&row->baseline, row->baseline_name, suffix)
                           : json_null();

    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:s, s:b}", "case", row->case_name, "figure",
                     samples_to_json(&row->figure, row->name, suffix), "baseline", baseline,
                     "ratio", json_output_number(row_ratio(row)), "target", target_to_json(row),
                     "verdict", verdict_names[row_judge(row)].in_json, "marked",
                     row_judge(row) == VERDICT_CANNOT_JUDGE);
}

static int print_json(const struct report *report)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < report->row_count; i++) {
        json_t *row = row_to_json(&report->rows[i]);

        if (report->has_pairs)
            json_object_update_new(row, pair_to_json(&report->rows[i].pair));
        json_array_append_new(rows, row);
    }

    json_t *document = json_pack("{s:i, s:b, s:O, s:o}", "version", FORMAT_VERSION, "met",
                                 report_is_met(report), "about", report->about, "notes",
                                 report->notes ? json_incref(report->notes) : json_array());
    if (report->figures)
        json_object_update(document, report->figures);
    json_object_set_new(document, "rows", rows);
    return json_output_print(document);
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

    int error = output->as_json ? print_json(report) : print_table(report);
    int page_error = output->html_path ? page_write(report, output->argv[0], output->html_path) : 0;
    return error ? error : page_error;
}
