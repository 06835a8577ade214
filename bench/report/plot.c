#include "bench/report/plot.h"

#include <math.h>

#include "bench/report/page.h"

#define WIDTH 760
#define HEIGHT 320
#define LEFT 84
#define RIGHT 36
#define TOP 14
#define BOTTOM 48
#define LINE_HEIGHT 18
#define MAX_TICKS 7
#define CELL_WIDTH 34
#define LABEL_WIDTH 250
#define BAR_HEIGHT 11
#define MAX_LABELS 128

#define SVG_START                                                                              \
    "<svg xmlns='http://www.w3.org/2000/svg' role='img' viewBox='0 0 %1$d %2$d' width='%1$d' " \
    "height='%2$d' "                                                                           \
    "font-family='sans-serif' font-size='12' fill='#222'><rect width='100%%' height='100%%' "  \
    "fill='#fff'/>\n"

enum plot_kind {
    KIND_CURVES,
    KIND_BARS,
    KIND_HEAT_MAP,
    KIND_MARGINS
};

/* Okabe and Ito's palette, whose colours stay distinct for colour-blind readers. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73",
                                      "#cc79a7", "#e69f00", "#56b4e9"};

static json_t *add(struct report *report, enum plot_kind kind, const char *title)
{
    json_t *plot = json_pack("{s:i, s:s, s:[]}", "kind", kind, "title", title, "curves");

    if (!report->plots)
        report->plots = json_array();
    return json_array_append_new(report->plots, plot) ? NULL : plot;
}

static json_t *add_with_axes(struct report *report, enum plot_kind kind, const char *title,
                             struct axis x, struct axis y)
{
    json_t *plot = add(report, kind, title);

    json_object_set_new(
        plot, "axes",
        json_pack("[[s, i, i], [s, i, i]]", x.label, x.unit, x.scale, y.label, y.unit, y.scale));
    return json_object_get(plot, "curves");
}

json_t *plot_add_curves(struct report *report, const char *title, struct axis x, struct axis y)
{
    return add_with_axes(report, KIND_CURVES, title, x, y);
}

json_t *plot_add_curve(json_t *curves, const char *name)
{
    json_t *points = json_array();

    return json_array_append_new(curves, json_pack("{s:s, s:o}", "name", name, "points", points))
               ? NULL
               : points;
}

void plot_add_point(json_t *curve, double x, double y)
{
    if (isfinite(x) && isfinite(y))
        json_array_append_new(curve, json_pack("[f, f]", x, y));
}

json_t *plot_add_bars(struct report *report, const char *title, struct axis axis)
{
    return add_with_axes(report, KIND_BARS, title, axis, axis);
}

/* A bar is stored as a curve of one point, so that the axis's range is found in the same way. */
void plot_add_bar(json_t *bars, const char *group, const char *series, double value)
{
    if (isfinite(value))
        json_array_append_new(bars, json_pack("{s:s, s:s, s:[[f]]}", "group", group, "name", series,
                                              "points", value));
}

json_t *plot_add_distributions(struct report *report, const char *title)
{
    return plot_add_curves(report, title, (struct axis){"percentile", UNIT_RATIO, SCALE_NINES},
                           (struct axis){"latency", UNIT_NANOSECONDS, SCALE_DECADES});
}

void plot_add_heat_map(struct report *report, const char *title)
{
    add(report, KIND_HEAT_MAP, title);
}

void plot_add_margins(struct report *report)
{
    if (*report_summary(report).text)
        add(report, KIND_MARGINS, "How far each figure is within its target");
}

double plot_margin(const struct report_row *row)
{
    double value = row->baseline_name ? row_ratio(row) : samples_median(&row->figure);

    if (row->has_failed || isnan(value))
        return NAN;
    return fmin(row->target.at_least ? value / row->target.at_least : INFINITY,
                row->target.at_most ? row->target.at_most / value : INFINITY);
}

/* The range and the position of an axis. `low`, `high` and `step` are in scaled units. */
struct axis_range {
    struct axis axis;
    double low, high, step;
    double from_px, to_px;
};

static double scaled(enum scale scale, double value)
{
    return scale == SCALE_LINEAR    ? value
           : scale == SCALE_NINES   ? -log10(1 - value)
           : scale == SCALE_DECADES ? log10(fmax(value, 1))
                                    : log2(fmax(value, 1));
}

static struct units_text tick_text(const struct axis *axis, double at)
{
    struct units_text text;

    if (axis->scale != SCALE_NINES)
        return report_format_value(
            axis->scale == SCALE_LINEAR ? at : pow(axis->scale == SCALE_DECADES ? 10 : 2, at),
            axis->unit);
    snprintf(text.text, sizeof(text.text), "%g%%", 100 - 100 * pow(10, -at));
    return text;
}

static double coordinate(const json_t *point, size_t dimension)
{
    return json_real_value(json_array_get(point, dimension));
}

static struct axis_range make_range(const json_t *plot, size_t dimension)
{
    struct axis_range range = {.low = INFINITY,
                               .high = 0,
                               .step = 1,
                               .from_px = dimension ? HEIGHT - BOTTOM : LEFT,
                               .to_px = dimension ? TOP : WIDTH - RIGHT};
    const json_t *curves = json_object_get(plot, "curves");

    json_unpack(json_array_get(json_object_get(plot, "axes"), dimension), "[s, i, i]",
                &range.axis.label, &range.axis.unit, &range.axis.scale);
    for (size_t i = 0; i < json_array_size(curves); i++) {
        const json_t *points = json_object_get(json_array_get(curves, i), "points");

        for (size_t j = 0; j < json_array_size(points); j++) {
            double at = scaled(range.axis.scale, coordinate(json_array_get(points, j), dimension));

            range.low = fmin(range.low, at);
            range.high = fmax(range.high, at);
        }
    }
    if (range.axis.scale == SCALE_LINEAR && range.high > 0) {
        range.step = pow(10, floor(log10(range.high)) - 1);
        for (int i = 0; range.high / range.step > MAX_TICKS; i++)
            range.step *= i % 3 == 1 ? 2.5 : 2;
    }
    range.low = range.axis.scale == SCALE_LINEAR ? 0 : floor(fmin(range.low, range.high));
    range.high = fmax(ceil(range.high / range.step - 1e-6) * range.step, range.low + range.step);
    return range;
}

static double to_pixels(const struct axis_range *range, double at)
{
    return range->from_px +
           (at - range->low) / (range->high - range->low) * (range->to_px - range->from_px);
}

static void draw_text(FILE *to, double x, double y, const char *anchor, int degrees,
                      const char *text)
{
    fprintf(to, "<text transform='translate(%.1f %.1f) rotate(%d)' text-anchor='%s'>", x, y,
            degrees, anchor);
    page_print_text(to, text);
    fputs("</text>\n", to);
}

static void draw_x_axis(FILE *to, const struct axis_range *x, int bottom)
{
    for (int i = 0; x->low + i * x->step < x->high + x->step / 2; i++) {
        double at = x->low + i * x->step;

        fprintf(to, "<path d='M%.1f %dV%d' stroke='#e2e2e2'/>", to_pixels(x, at), TOP, bottom);
        draw_text(to, to_pixels(x, at), bottom + 16, "middle", 0, tick_text(&x->axis, at).text);
    }
    draw_text(to, (x->from_px + x->to_px) / 2, bottom + 34, "middle", 0, x->axis.label);
}

static void draw_grid(FILE *to, const struct axis_range *x, const struct axis_range *y)
{
    draw_x_axis(to, x, HEIGHT - BOTTOM);
    for (int i = 0; y->low + i * y->step < y->high + y->step / 2; i++) {
        double at = y->low + i * y->step;

        fprintf(to, "<path d='M%d %.1fH%d' stroke='#e2e2e2'/>", LEFT, to_pixels(y, at),
                WIDTH - RIGHT);
        draw_text(to, LEFT - 6, to_pixels(y, at) + 4, "end", 0, tick_text(&y->axis, at).text);
    }
    draw_text(to, 12, (y->from_px + y->to_px) / 2, "middle", -90, y->axis.label);
}

static void draw_curves(FILE *to, const json_t *plot)
{
    const json_t *curves = json_object_get(plot, "curves");
    struct axis_range x = make_range(plot, 0), y = make_range(plot, 1);

    fprintf(to, SVG_START, WIDTH, HEIGHT + LINE_HEIGHT * (int)json_array_size(curves));
    draw_grid(to, &x, &y);
    for (size_t i = 0; i < json_array_size(curves); i++) {
        const json_t *curve = json_array_get(curves, i), *points = json_object_get(curve, "points");
        double key_y = HEIGHT + LINE_HEIGHT * (double)i;

        fprintf(to,
                "<path fill='none' stroke-width='2' stroke-linecap='round' stroke-linejoin='round' "
                "stroke='%s' d='M%d %.1fh24",
                colours[i % ARRAY_SIZE(colours)], LEFT, key_y);
        for (size_t j = 0; j < json_array_size(points); j++) {
            const json_t *point = json_array_get(points, j);

            fprintf(to, "%c%.1f %.1fh0", j ? 'L' : 'M',
                    to_pixels(&x, scaled(x.axis.scale, coordinate(point, 0))),
                    to_pixels(&y, scaled(y.axis.scale, coordinate(point, 1))));
        }
        fputs("'/>", to);
        draw_text(to, LEFT + 32, key_y + 4, "start", 0,
                  json_string_value(json_object_get(curve, "name")));
    }
}

/*
 * A box is blue if the row meets its target and orange if not, and darker for a wider margin. A box
 * with any other verdict is grey.
 */
static void draw_box(FILE *to, const struct report *report, const struct report_row *row, double x,
                     double y, double width)
{
    enum target_verdict verdict = row_judge(row);
    struct row_text text = report_format_row(report, row);
    const char *colour = "#555";
    double opacity = verdict == VERDICT_NOT_CONTESTED  ? 0.08
                     : verdict == VERDICT_CANNOT_JUDGE ? 0.25
                                                       : 0.5;

    if (verdict == VERDICT_MET) {
        colour = colours[0];
        opacity = fmin(0.25 + 0.3 * log2(plot_margin(row)), 0.6);
    } else if (verdict == VERDICT_MISSED) {
        colour = colours[1];
        opacity = fmin(1.5 - plot_margin(row), 0.9);
    }
    fprintf(
        to,
        "<rect x='%.1f' y='%.1f' width='%.1f' height='%d' fill='%s' fill-opacity='%.2f'><title>", x,
        y, width, LINE_HEIGHT - 1, colour, opacity);
    for (size_t i = 0; i < text.count; i++) {
        page_print_text(to, text.cells[i]);
        fputc(' ', to);
    }
    fputs("</title></rect>", to);
}

/* The distinct values in one of the table's first two columns. */
struct axis_labels {
    const char *all[MAX_LABELS];
    int count;
};

static int index_of(struct axis_labels *names, const char *name)
{
    for (int i = 0; i < names->count; i++) {
        if (strcmp(names->all[i], name) == 0)
            return i;
    }
    names->count -= names->count == MAX_LABELS;
    names->all[names->count] = name;
    return names->count++;
}

static void draw_bar(FILE *to, int series, double x, double y, double width)
{
    fprintf(to, "<rect x='%.1f' y='%.1f' width='%.1f' height='%d' fill='%s'/>", x, y, width,
            BAR_HEIGHT - 1, colours[series % ARRAY_SIZE(colours)]);
}

static void draw_bars(FILE *to, const json_t *plot)
{
    const json_t *bars = json_object_get(plot, "curves");
    struct axis_range x = make_range(plot, 0);
    struct axis_labels groups = {0}, series = {0};
    const char *group, *name;
    double value;

    for (size_t i = 0; i < json_array_size(bars); i++) {
        index_of(&groups, json_string_value(json_object_get(json_array_get(bars, i), "group")));
        index_of(&series, json_string_value(json_object_get(json_array_get(bars, i), "name")));
    }

    int group_height = (series.count + 1) * BAR_HEIGHT, bottom = TOP + groups.count * group_height;
    x.from_px = 2 * LEFT;
    fprintf(to, SVG_START, WIDTH, bottom + BOTTOM + LINE_HEIGHT * series.count);
    draw_x_axis(to, &x, bottom);
    for (int i = 0; i < groups.count; i++)
        draw_text(to, x.from_px - 6, TOP + (i + 0.5) * group_height, "end", 0, groups.all[i]);
    for (int i = 0; i < series.count; i++) {
        draw_bar(to, i, x.from_px, bottom + BOTTOM + i * LINE_HEIGHT, 24);
        draw_text(to, x.from_px + 32, bottom + BOTTOM + i * LINE_HEIGHT + 9, "start", 0,
                  series.all[i]);
    }
    for (size_t i = 0; json_unpack(json_array_get(bars, i), "{s:s, s:s, s:[[f]]}", "group", &group,
                                   "name", &name, "points", &value) == 0;
         i++) {
        int place = index_of(&series, name);
        double y = TOP + index_of(&groups, group) * group_height + place * BAR_HEIGHT;
        double end = fmax(to_pixels(&x, scaled(x.axis.scale, value)), x.from_px + 2);

        draw_bar(to, place, x.from_px, y, end - x.from_px);
        draw_text(to, end + 4, y + 9, "start", 0, report_format_value(value, x.axis.unit).text);
    }
}

static void draw_heat_map(FILE *to, const struct report *report)
{
    const struct report_row *end = report->rows + report->row_count;
    struct axis_labels down = {0}, across = {0};
    const int top = LABEL_WIDTH * 3 / 4;

    for (const struct report_row *row = report->rows; row < end; row++) {
        index_of(&down, row->case_name);
        index_of(&across, row->name);
    }
    fprintf(to, SVG_START, LABEL_WIDTH + across.count * CELL_WIDTH + LABEL_WIDTH / 2,
            top + down.count * LINE_HEIGHT + 4);
    for (int i = 0; i < down.count; i++)
        draw_text(to, LABEL_WIDTH - 6, top + i * LINE_HEIGHT + 13, "end", 0, down.all[i]);
    for (int i = 0; i < across.count; i++)
        draw_text(to, LABEL_WIDTH + (i + 0.5) * CELL_WIDTH, top - 5, "start", -55, across.all[i]);
    for (const struct report_row *row = report->rows; row < end; row++) {
        double x = LABEL_WIDTH + index_of(&across, row->name) * CELL_WIDTH,
               y = top + index_of(&down, row->case_name) * LINE_HEIGHT;
        double ratio = row_ratio(row);

        draw_box(to, report, row, x, y, CELL_WIDTH - 1);
        fprintf(
            to,
            "<text x='%.1f' y='%.1f' text-anchor='middle' font-size='11' pointer-events='none'>",
            x + CELL_WIDTH / 2.0, y + 13);
        if (row->has_failed || !(ratio < 10000))
            fputs(row->has_failed ? "?" : "&#8734;", to);
        else
            fprintf(to, "%.*f%s", ratio < 9.995 ? 2 : 0, ratio,
                    row_judge(row) == VERDICT_CANNOT_JUDGE ? "*" : "");
        fputs("</text>\n", to);
    }
}

/* Each bar starts at the target, and its length is the logarithm of the margin. */
static void draw_margins(FILE *to, const struct report *report)
{
    const double middle = 560, px_per_doubling = 60;
    double y = TOP + LINE_HEIGHT;
    int count = 0;

    for (size_t i = 0; i < report->row_count; i++)
        count += row_judge(&report->rows[i]) != VERDICT_NO_TARGET;
    fprintf(to, SVG_START, WIDTH, (count + 2) * LINE_HEIGHT + TOP);
    for (int doublings = -2; doublings <= 2; doublings++) {
        fprintf(to, "<path d='M%.1f %dv%d' stroke='%s'/>", middle + doublings * px_per_doubling,
                TOP + 8, (count + 1) * LINE_HEIGHT, doublings ? "#e2e2e2" : "#222");
        draw_text(to, middle + doublings * px_per_doubling, TOP + 2, "middle", 0,
                  (const char *[]){"1/4", "1/2", "target", "2x", "4x"}[doublings + 2]);
    }
    for (const struct report_row *row = report->rows; row < report->rows + report->row_count;
         row++) {
        double length = px_per_doubling * fmin(fmax(log2(plot_margin(row)), -2.5), 3);
        char label[sizeof(row->case_name) + sizeof(row->name) + 2];

        if (row_judge(row) == VERDICT_NO_TARGET)
            continue;
        snprintf(label, sizeof(label), "%s: %s", row->case_name, row->name);
        draw_text(to, middle - 2.6 * px_per_doubling, y + 13, "end", 0, label);
        draw_box(to, report, row, middle + fmin(length, 0), y, fmax(fabs(length), 2));
        y += LINE_HEIGHT;
    }
}

void plot_draw(FILE *to, const struct report *report, const json_t *plot)
{
    json_int_t kind = json_integer_value(json_object_get(plot, "kind"));

    if (kind == KIND_CURVES)
        draw_curves(to, plot);
    else if (kind == KIND_BARS)
        draw_bars(to, plot);
    else if (kind == KIND_HEAT_MAP)
        draw_heat_map(to, report);
    else
        draw_margins(to, report);
    fputs("</svg>\n", to);
}
