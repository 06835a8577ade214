#include "tools/bench/report.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/units.h"
#include "tools/bench/columns.h"

enum verdict {
    VERDICT_NO_TARGET,
    VERDICT_MET,
    VERDICT_MISSED,
    VERDICT_FAILED,
    VERDICT_COUNT,
};

static const struct {
    const char *in_table, *in_json;
} verdict_names[VERDICT_COUNT] = {
    [VERDICT_NO_TARGET] = {"", "reported"},
    [VERDICT_MET] = {"met", "met"},
    [VERDICT_MISSED] = {"MISSED", "missed"},
    [VERDICT_FAILED] = {"FAILED", "failed"},
};

/* How each unit ends a JSON key. */
static const char *const unit_suffixes[] = {
    [UNIT_BITS_PER_S] = "bps", [UNIT_MESSAGES_PER_S] = "per_s",
    [UNIT_NANOSECONDS] = "ns", [UNIT_BYTES] = "bytes",
    [UNIT_CORES] = "cores",    [UNIT_CALLS_PER_REQUEST] = "per_request",
};

static int compare_values(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

static double median(const struct samples *samples)
{
    struct samples sorted = *samples;

    if (sorted.count == 0)
        return NAN;
    qsort(sorted.values, sorted.count, sizeof(*sorted.values), compare_values);
    return (sorted.values[(sorted.count - 1) / 2] + sorted.values[sorted.count / 2]) / 2;
}

static double ratio(const struct report_row *row)
{
    return median(&row->figure) / median(&row->baseline);
}

static enum verdict judge(const struct report_row *row)
{
    const struct target *target = &row->target;
    double value = row->baseline_name ? ratio(row) : median(&row->figure);

    if (row->has_failed)
        return VERDICT_FAILED;
    if (!target->at_least && !target->at_most)
        return VERDICT_NO_TARGET;
    if (isfinite(value) && value >= target->at_least &&
        (!target->at_most || value <= target->at_most))
        return VERDICT_MET;
    return VERDICT_MISSED;
}

static size_t count_verdicts(const struct report *report, enum verdict verdict)
{
    size_t count = 0;

    for (size_t i = 0; i < report->row_count; i++)
        count += judge(&report->rows[i]) == verdict;
    return count;
}

bool report_is_met(const struct report *report)
{
    return !count_verdicts(report, VERDICT_MISSED) && !count_verdicts(report, VERDICT_FAILED);
}

static struct units_text format_number(double value, int digits, const char *suffix)
{
    struct units_text out;

    snprintf(out.text, sizeof(out.text), "%.*g%s", digits, value, suffix);
    return out;
}

static struct units_text format_value(double value, enum unit unit)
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
        return format_number(value / MIB, 3, " MiB");
    case UNIT_CORES:
        return format_number(value * 100, 3, "%");
    default:
        return format_number(value, 3, "");
    }
}

static struct units_text format_bound(const struct report_row *row, double bound)
{
    return row->baseline_name ? format_number(bound, 3, "") : format_value(bound, row->unit);
}

static void add_target_cell(struct columns *columns, const struct report_row *row)
{
    struct units_text low = format_bound(row, row->target.at_least);
    struct units_text high = format_bound(row, row->target.at_most);

    if (row->target.at_least && row->target.at_most)
        columns_add(columns, "%s to %s", low.text, high.text);
    else if (row->target.at_least)
        columns_add(columns, ">= %s", low.text);
    else if (row->target.at_most)
        columns_add(columns, "<= %s", high.text);
    else
        columns_add(columns, "%s", "");
}

int report_print_table(const struct report *report)
{
    struct columns columns = {.alignment = "llrrlrll"};

    columns_add(&columns, "CASE\tWHAT\tFIGURE\tBASELINE\t\tRATIO\tTARGET\t");
    for (size_t i = 0; i < report->row_count; i++) {
        const struct report_row *row = &report->rows[i];
        bool starts_case = i == 0 || row->case_name != row[-1].case_name;

        columns_add(&columns, "%s\t%s\t%s\t%s\t%s", starts_case ? row->case_name : "", row->name,
                    format_value(median(&row->figure), row->unit).text,
                    format_value(median(&row->baseline), row->unit).text,
                    row->baseline_name ? row->baseline_name : "");
        if (isnan(ratio(row)))
            columns_add(&columns, "%s", "");
        else
            columns_add(&columns, "%.3f", ratio(row));
        add_target_cell(&columns, row);
        columns_add(&columns, "%s", verdict_names[judge(row)].in_table);
    }

    int error = columns_print(&columns);
    printf("\nTargets: %zu met, %zu missed.", count_verdicts(report, VERDICT_MET),
           count_verdicts(report, VERDICT_MISSED));
    if (count_verdicts(report, VERDICT_FAILED))
        printf(" Figures that could not be measured: %zu.", count_verdicts(report, VERDICT_FAILED));
    putchar('\n');
    return error;
}

/* JSON has neither NaN nor infinity. */
static json_t *number_to_json(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *samples_to_json(const struct samples *samples, const char *name, const char *suffix)
{
    json_t *values = json_array();

    for (size_t i = 0; i < samples->count; i++)
        json_array_append_new(values, number_to_json(samples->values[i]));
    return json_pack("{s:s, s+:o, s+:o}", "name", name, "median_", suffix,
                     number_to_json(median(samples)), "samples_", suffix, values);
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

static json_t *row_to_json(const struct report_row *row)
{
    const char *suffix = unit_suffixes[row->unit];
    json_t *baseline = row->baseline_name
                           ? samples_to_json(&row->baseline, row->baseline_name, suffix)
                           : json_null();

    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:s}", "case", row->case_name, "figure",
                     samples_to_json(&row->figure, row->name, suffix), "baseline", baseline,
                     "ratio", number_to_json(ratio(row)), "target", target_to_json(row), "verdict",
                     verdict_names[judge(row)].in_json);
}

int report_print_json(const struct report *report)
{
    json_t *rows = json_array();

    for (size_t i = 0; i < report->row_count; i++)
        json_array_append_new(rows, row_to_json(&report->rows[i]));
    return report_print_document(json_pack("{s:s, s:b, s:o}", "version", FAIRVERBS_VERSION, "met",
                                           report_is_met(report), "rows", rows));
}

int report_print_document(json_t *document)
{
    char *text = json_dumps(document, JSON_INDENT(2) | JSON_REAL_PRECISION(15));

    json_decref(document);
    if (!text) {
        log_line("out of memory");
        return -ENOMEM;
    }
    puts(text);
    free(text);
    return 0;
}
