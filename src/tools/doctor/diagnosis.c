#include "tools/doctor/diagnosis.h"

#include <stdarg.h>
#include <stdio.h>

#include "tools/common/columns.h"
#include "tools/common/json_fields.h"
#include "tools/common/json_output.h"

json_t *diagnosis_add(struct diagnosis *diagnosis, enum severity severity, const char *remedy,
                      const char *format, ...)
{
    static const char *const names[] = {"ok", "note", "warning", "problem"};
    struct reason text;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text.text, sizeof(text.text), format, arguments);
    va_end(arguments);
    diagnosis->problems += severity == SEVERITY_PROBLEM;
    diagnosis->warnings += severity == SEVERITY_WARNING;
    /* A path may have any encoding, but JSON needs UTF-8. */
    for (char *byte = text.text; *byte; byte++)
        *byte = (char)(*byte >= ' ' && *byte <= '~' ? *byte : '?');

    json_t *finding = json_pack("{s:s, s:s, s:s, s:s?}", "topic", diagnosis->topic, "severity",
                                names[severity], "text", text.text, "remedy", remedy);
    return json_array_append_new(diagnosis->findings, finding) ? NULL : finding;
}

static int print_findings(const struct diagnosis *diagnosis)
{
    struct columns columns = {.alignment = "lll"};
    const char *topic = "";
    json_t *finding;
    size_t i;

    json_array_foreach (diagnosis->findings, i, finding) {
        columns_add(&columns, "%s\t%s\t%s",
                    strcmp(text_at(finding, "topic"), topic) != 0 ? text_at(finding, "topic") : "",
                    text_at(finding, "severity"), text_at(finding, "text"));
        if (text_at(finding, "remedy"))
            columns_add(&columns, "\t\t  Remedy: %s", text_at(finding, "remedy"));
        topic = text_at(finding, "topic");
    }

    int error = columns_print(&columns);
    printf("\n%u problem%s, %u warning%s.\n", diagnosis->problems,
           diagnosis->problems == 1 ? "" : "s", diagnosis->warnings,
           diagnosis->warnings == 1 ? "" : "s");
    return error;
}

int diagnosis_run(struct diagnosis *diagnosis, bool as_json)
{
    diagnosis->findings = json_array();
    diagnosis_check_host(diagnosis);
    diagnosis_check_rules(diagnosis);
    diagnosis_check_tunnels(diagnosis);
    diagnosis_check_roles(diagnosis);
    for (uint32_t i = 0; i < diagnosis->snapshot->port_count; i++)
        diagnosis_check_port(diagnosis, &diagnosis->snapshot->ports[i]);

    int error = as_json ? json_output_print(json_pack(
                              "{s:i, s:i, s:O}", "problems", (int)diagnosis->problems, "warnings",
                              (int)diagnosis->warnings, "findings", diagnosis->findings))
                        : print_findings(diagnosis);
    json_decref(diagnosis->findings);
    return error;
}
