#include "bench/cli/output.h"

#include <stdlib.h>

#include "bench/report/page.h"

int output_set_json(void *output, const char *text, struct reason *reason)
{
    (void)text, (void)reason;
    ((struct report_output *)output)->as_json = true;
    return 0;
}

int output_set_html(void *output, const char *text, struct reason *reason)
{
    ((struct report_output *)output)->html_path = text;
    return page_check_path(text, reason);
}

int output_finish(int error, struct report *report, const struct report_output *output)
{
    bool is_met = !error && report_deliver(report, output) == 0 && report_is_met(report);

    report_free(report);
    return is_met ? EXIT_SUCCESS : EXIT_FAILURE;
}
