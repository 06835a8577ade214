#include "tools/counters/analysis.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>

#include "base/units.h"
#include "tools/common/columns.h"
#include "tools/common/json_output.h"
#include "tools/inspect/port_counters.h"

double analysis_add(struct analysis *analysis, const char *key, const char *label,
                    enum figure_unit unit, double value)
{
    assert(analysis->figure_count < ANALYSIS_MAX_FIGURES);
    analysis->figures[analysis->figure_count++] =
        (struct figure){key, label, unit, isfinite(value) ? value : NAN};
    return value;
}

static double rate_of(const struct analysis *analysis, const char *group, const char *name)
{
    const json_t *before = interval_port_before(analysis->interval, analysis->port)->counters;

    return (double)port_counters_delta(before, analysis->port->counters, group, name) /
           interval_seconds(analysis->interval);
}

double analysis_rate(const struct analysis *analysis, const char *group, const char *names)
{
    char copy[512], *rest = copy;
    double rate = 0;

    snprintf(copy, sizeof(copy), "%s", names);
    while (rest)
        rate += rate_of(analysis, group, strsep(&rest, " "));
    return rate;
}

void analysis_try_bottleneck(struct analysis *analysis, bool applies, const char *bottleneck,
                             const char *explanation)
{
    if (applies && !analysis->bottleneck) {
        analysis->bottleneck = bottleneck;
        reason_set(&analysis->explanation, 0, "%s", explanation);
    }
}

static struct analysis analyse(const struct snapshot_interval *interval,
                               const struct port_snapshot *port)
{
    struct analysis analysis = {.interval = interval, .port = port};

    (port->is_real ? analysis_of_real : analysis_of_software)(&analysis);
    analysis_try_bottleneck(
        &analysis, true, "tenants",
        "the port has room, so its programs ask for no more: look at their queue "
        "depth, message size and CPU");
    return analysis;
}

static struct units_text format_figure(const struct figure *figure)
{
    static const char *const units[] = {[FIGURE_BITS_PER_S] = "b/s", [FIGURE_PER_S] = "/s"};
    struct units_text text = {"-"};

    if (isnan(figure->value))
        return text;
    if (figure->unit == FIGURE_BYTES)
        return units_format_size(figure->value);
    if (figure->unit != FIGURE_FRACTION)
        return units_format_si(figure->value, units[figure->unit]);
    snprintf(text.text, sizeof(text.text), "%.1f%%", 100 * figure->value);
    return text;
}

/*
 * The table has two independent panels: counters on the left, and figures on the right. Each line
 * on the left is completed by the next figure.
 */
struct analysis_panels {
    struct columns columns;
    const struct figure *next, *end;
};

static void end_line(struct analysis_panels *panels)
{
    if (panels->next == panels->end) {
        columns_add(&panels->columns, "|\t\t");
        return;
    }
    columns_add(&panels->columns, "|\t%s\t%s", panels->next->label,
                format_figure(panels->next).text);
    panels->next++;
}

static void add_group(struct analysis_panels *panels, const struct analysis *analysis,
                      const char *group, bool shows_zeros)
{
    const char *name;
    json_t *value;
    bool has_heading = false;

    json_object_foreach (json_object_get(analysis->port->counters, group), name, value) {
        if (!shows_zeros && json_integer_value(value) == 0)
            continue;
        if (!has_heading) {
            columns_add(&panels->columns, "%s\t\t", group);
            end_line(panels);
            has_heading = true;
        }
        columns_add(&panels->columns, "  %s\t%" JSON_INTEGER_FORMAT "\t%s", name,
                    json_integer_value(value),
                    units_format_si(rate_of(analysis, group, name), "/s").text);
        end_line(panels);
    }
}

static int print_port(const struct analysis *analysis, bool shows_all)
{
    struct analysis_panels panels = {
        {.alignment = "lrrllr"}, analysis->figures, analysis->figures + analysis->figure_count};

    printf("%s, over %s\n", host_snapshot_name_port(analysis->port).text,
           units_format_time(interval_seconds(analysis->interval) * SECOND).text);
    columns_add(&panels.columns, "COUNTER\tTOTAL\tRATE\t|\tANALYSIS\t");
    add_group(&panels, analysis, "counters", true);
    add_group(&panels, analysis, "hw_counters", true);
    add_group(&panels, analysis, "ethtool", shows_all);
    if (shows_all) {
        add_group(&panels, analysis, "tenants", true);
        add_group(&panels, analysis, "link", true);
        add_group(&panels, analysis, "engine", true);
    }
    while (panels.next != panels.end) {
        columns_add(&panels.columns, "\t\t");
        end_line(&panels);
    }

    int error = columns_print(&panels.columns);
    printf("Likely bottleneck: %s: %s.\n", analysis->bottleneck, analysis->explanation.text);
    for (size_t i = 0; i < analysis->note_count; i++)
        printf("%s\n", analysis->notes[i].text);
    return error;
}

int analysis_print(const struct snapshot_interval *interval, bool shows_all)
{
    int error = 0;

    for (uint32_t i = 0; !error && i < interval->now->port_count; i++) {
        struct analysis analysis = analyse(interval, &interval->now->ports[i]);

        if (i > 0)
            putchar('\n');
        error = print_port(&analysis, shows_all);
    }
    return error;
}

static json_t *port_to_json(const struct analysis *analysis)
{
    const struct port_snapshot *port = analysis->port;
    json_t *figures = json_object(), *notes = json_array();

    for (size_t i = 0; i < analysis->figure_count; i++)
        json_object_set_new(figures, analysis->figures[i].key,
                            json_output_number(analysis->figures[i].value));
    for (size_t i = 0; i < analysis->note_count; i++)
        json_array_append_new(notes, json_string(analysis->notes[i].text));
    return json_pack("{s:s, s:i, s:b, s:O, s:o, s:s, s:s, s:o}", "device", port->device, "port",
                     (int)port->number, "real", port->is_real, "raw", port->counters, "analysis",
                     figures, "bottleneck", analysis->bottleneck, "explanation",
                     analysis->explanation.text, "notes", notes);
}

int analysis_print_json(const struct snapshot_interval *interval)
{
    json_t *ports = json_array();

    for (uint32_t i = 0; i < interval->now->port_count; i++) {
        struct analysis analysis = analyse(interval, &interval->now->ports[i]);

        json_array_append_new(ports, port_to_json(&analysis));
    }
    return json_output_print(json_pack(
        "{s:I, s:o}", "interval_ns", llround(interval_seconds(interval) * SECOND), "ports", ports));
}
