#include "tools/doctor/diagnosis.h"

#include <stdarg.h>
#include <stdio.h>

#include "tools/common/columns.h"
#include "tools/common/json_fields.h"
#include "tools/common/json_output.h"

json_t *checkup_add(struct checkup *checkup, enum severity severity, const char *remedy,
                    const char *format, ...)
{
    static const char *const names[] = {"ok", "note", "warning", "problem"};
    struct reason text;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text.text, sizeof(text.text), format, arguments);
    va_end(arguments);
    checkup->problems += severity == SEVERITY_PROBLEM;
    checkup->warnings += severity == SEVERITY_WARNING;
    /* A path may be in any encoding. */
    for (char *byte = text.text; *byte; byte++)
        *byte = (char)(*byte >= ' ' && *byte <= '~' ? *byte : '?');

    json_t *finding = json_pack("{s:s, s:s, s:s, s:s?}", "topic", checkup->topic, "severity",
                                names[severity], "text", text.text, "remedy", remedy);
    return json_array_append_new(checkup->findings, finding) ? NULL : finding;
}

static int print_findings(const struct checkup *checkup)
{
    struct columns columns = {.alignment = "lll"};
    const char *topic = "";
    json_t *finding;
    size_t i;

    json_array_foreach (checkup->findings, i, finding) {
        columns_add(&columns, "%s\t%s\t%s",
                    strcmp(text_at(finding, "topic"), topic) != 0 ? text_at(finding, "topic") : "",
                    text_at(finding, "severity"), text_at(finding, "text"));
        if (text_at(finding, "remedy"))
            columns_add(&columns, "\t\t  Remedy: %s", text_at(finding, "remedy"));
        topic = text_at(finding, "topic");
    }

    int error = columns_print(&columns);
    printf("\n%u problem%s, %u warning%s.\n", checkup->problems, checkup->problems == 1 ? "" : "s",
           checkup->warnings, checkup->warnings == 1 ? "" : "s");
    return error;
}

int checkup_run(struct checkup *checkup, bool as_json)
{
    checkup->findings = json_array();
    checkup_host(checkup);
    checkup_rules(checkup);
    checkup_tunnels(checkup);
    for (uint32_t i = 0; i < checkup->reading->port_count; i++)
        checkup_port(checkup, &checkup->reading->ports[i]);

    int error = as_json ? report_print_document(json_pack(
                              "{s:i, s:i, s:O}", "problems", (int)checkup->problems, "warnings",
                              (int)checkup->warnings, "findings", checkup->findings))
                        : print_findings(checkup);
    json_decref(checkup->findings);
    return error;
}
