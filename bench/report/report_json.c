#include "bench/report/report_json.h"

#include <errno.h>
#include <math.h>

#define FORMAT_VERSION 1

static const char *const verdict_names[VERDICT_COUNT] = {
    [VERDICT_NO_TARGET] = "reported",
    [VERDICT_MET] = "met",
    [VERDICT_NOT_CONTESTED] = "not contested",
    [VERDICT_CANNOT_JUDGE] = "cannot judge",
    [VERDICT_MISSED] = "missed",
    [VERDICT_FAILED] = "failed",
};

/* The suffix that each unit adds to a JSON key. */
static const char *const unit_suffixes[] = {
    [UNIT_BITS_PER_S] = "bps", [UNIT_MESSAGES_PER_S] = "per_s",
    [UNIT_NANOSECONDS] = "ns", [UNIT_BYTES] = "bytes",
    [UNIT_CORES] = "cores",    [UNIT_CALLS_PER_REQUEST] = "per_request",
    [UNIT_COUNT] = "count",    [UNIT_RATIO] = "ratio",
};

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
                        verdict_names[pair->control_verdict]);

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
                     "verdict", verdict_names[row_judge(row)], "marked",
                     row_judge(row) == VERDICT_CANNOT_JUDGE);
}

json_t *report_to_json(const struct report *report)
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
    return document;
}

static json_t *get_suffixed(const json_t *object, const char *prefix, const char *suffix)
{
    char key[32];

    snprintf(key, sizeof(key), "%s%s", prefix, suffix);
    return json_object_get(object, key);
}

/* JSON has null in place of a number that is not finite. */
static double number_or(const json_t *value, double otherwise)
{
    return json_is_number(value) ? json_number_value(value) : otherwise;
}

/* Returns the samples' name, or NULL if the object has no samples. */
static const char *samples_from_json(const json_t *object, struct samples *samples, enum unit *unit)
{
    for (*unit = 0; *unit < ARRAY_SIZE(unit_suffixes); ++*unit) {
        json_t *values = get_suffixed(object, "samples_", unit_suffixes[*unit]);

        for (size_t i = 0; i < json_array_size(values); i++)
            samples_add(samples, number_or(json_array_get(values, i), INFINITY));
        if (values)
            return json_string_value(json_object_get(object, "name"));
    }
    return NULL;
}

static enum target_verdict verdict_from_json(const json_t *object)
{
    const char *name = json_string_value(json_object_get(object, "verdict"));
    enum target_verdict verdict = VERDICT_COUNT - 1;

    while (verdict > VERDICT_NO_TARGET && (!name || strcmp(name, verdict_names[verdict]) != 0))
        verdict--;
    return verdict;
}

static bool add_row_from_json(struct report *report, const json_t *object)
{
    const json_t *target = json_object_get(object, "target"),
                 *control = json_object_get(object, "control");
    struct report_row row = {
        .pair = {.lacks_cores = verdict_from_json(object) == VERDICT_CANNOT_JUDGE,
                 .control_verdict = verdict_from_json(control),
                 .control_ratio = number_or(json_object_get(control, "ratio"), NAN),
                 .p99_ns = number_or(json_object_get(object, "p99_ns"), NAN)},
        .has_failed = verdict_from_json(object) == VERDICT_FAILED,
    };

    row.baseline_name =
        samples_from_json(json_object_get(object, "baseline"), &row.baseline, &row.unit);

    const char *case_name = json_string_value(json_object_get(object, "case"));
    const char *name = samples_from_json(json_object_get(object, "figure"), &row.figure, &row.unit);
    if (!case_name || !name)
        return false;

    const char *suffix = row.baseline_name ? "ratio" : unit_suffixes[row.unit];
    row.target = (struct target){json_number_value(get_suffixed(target, "min_", suffix)),
                                 json_number_value(get_suffixed(target, "max_", suffix))};
    report->has_pairs |= control != NULL;
    report_add_row(report, case_name, name, &row);
    return true;
}

int report_read_json(struct report *report, const char *path, struct reason *reason)
{
    json_error_t error;
    json_t *document = json_load_file(path, 0, &error), *rows;
    int version;

    if (!document ||
        json_unpack_ex(document, &error, 0, "{s:i, s:O, s:O, s:o}", "version", &version, "about",
                       &report->about, "notes", &report->notes, "rows", &rows)) {
        json_decref(document);
        return reason_set(reason, -EINVAL, "%.100s is not a benchmark report: %s", path,
                          error.text);
    }

    size_t count = 0;
    while (version == FORMAT_VERSION && count < json_array_size(rows) &&
           add_row_from_json(report, json_array_get(rows, count)))
        count++;

    bool is_whole = json_is_array(rows) && count == json_array_size(rows);
    json_decref(document);
    if (version != FORMAT_VERSION)
        return reason_set(reason, -EINVAL,
                          "%.100s has format version %d, and this program reads version %d", path,
                          version, FORMAT_VERSION);
    return is_whole
               ? 0
               : reason_set(reason, -EINVAL, "%.100s: row %zu cannot be read", path, count + 1);
}
