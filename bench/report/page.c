#include "bench/report/page.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/report/plot.h"

/* A table with more rows starts collapsed. */
#define MAX_OPEN_ROWS 150

static const char head[] =
    "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width'>\n"
    "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<style>\n"
    "body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 76em; "
    "margin: 2em auto; padding: 0 1em }\n"
    "h2 { font-size: 1.1em; margin: 2em 0 .5em }\n"
    "p { max-width: 52em; overflow-wrap: anywhere }\n"
    "div { overflow-x: auto }\n"
    "table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }\n"
    "th, td { padding: .15em .7em; text-align: left; vertical-align: top }\n"
    ".figures td { border-top: 1px solid #e2e2e2; white-space: nowrap }\n"
    ".figures tr > :is(:nth-child(3), :nth-child(4), :nth-child(6), :nth-child(n+9)) { text-align: "
    "right }\n"
    ".bad { background: #fbe3d2 }\n"
    "</style>\n";

int page_check_path(const char *path, struct reason *reason)
{
    char copy[PATH_MAX];
    struct stat status;
    bool exists = stat(path, &status) == 0;

    snprintf(copy, sizeof(copy), "%s", path);
    if (!*path || (exists && S_ISDIR(status.st_mode)))
        return reason_set(reason, -EINVAL, "give a file's name");
    if (access(exists ? path : dirname(copy), W_OK))
        return reason_set(reason, -EINVAL, "it cannot be written: %s", strerror(errno));
    return 0;
}

void page_print_text(FILE *to, const char *text)
{
    for (; *text; text++)
        fprintf(to, strchr("<>&'\"", *text) ? "&#%d;" : "%c", *text);
}

static void print_element(FILE *to, const char *tag, const char *text)
{
    fprintf(to, "<%s>", tag);
    page_print_text(to, text);
    fprintf(to, "</%s>", tag);
}

static void print_row(FILE *to, const struct report *report, const struct report_row *row)
{
    struct row_text text = report_format_row(report, row);

    fputs(row && row_judge(row) >= VERDICT_MISSED ? "<tr class='bad'>" : "<tr>", to);
    for (size_t i = 0; i < text.count; i++)
        print_element(to, row ? "td" : "th", text.cells[i]);
    fputs("</tr>\n", to);
}

static void print_page(FILE *to, const struct report *report, const char *suite)
{
    const char *key;
    json_t *value;
    size_t i;

    fprintf(to, "%s<title>fairverbs bench %s</title></head><body>\n<h1>fairverbs bench %s</h1>\n",
            head, suite, suite);
    print_element(to, "strong", report_summary(report).text);
    fputs("\n<table>", to);
    json_object_foreach (report->about, key, value) {
        fputs("<tr>", to);
        print_element(to, "th", key);
        print_element(to, "td", json_string_value(value));
        fputs("</tr>\n", to);
    }
    fputs("</table>\n", to);
    json_array_foreach (report->notes, i, value)
        print_element(to, "p", json_string_value(value));
    json_array_foreach (report->plots, i, value) {
        print_element(to, "h2", json_string_value(json_object_get(value, "title")));
        fputs("\n<div>\n", to);
        plot_draw(to, report, value);
        fputs("</div>\n", to);
    }
    fprintf(
        to,
        "<h2>Figures</h2>\n<details%s><summary>%zu rows</summary><div><table class='figures'>\n",
        report->row_count > MAX_OPEN_ROWS ? "" : " open", report->row_count);
    print_row(to, report, NULL);
    for (i = 0; i < report->row_count; i++)
        print_row(to, report, &report->rows[i]);
    fputs("</table></div></details>\n</body></html>\n", to);
}

int page_write(const struct report *report, const char *suite, const char *path)
{
    FILE *file = fopen(path, "we");

    if (file) {
        print_page(file, report, suite);

        bool is_written = !ferror(file);
        if (fclose(file) == 0 && is_written)
            return 0;
    }
    log_line("cannot write %s: %s", path, strerror(errno));
    return -EIO;
}
