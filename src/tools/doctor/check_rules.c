/*
 * Checks that each rule of the configuration file has matched a process. A wrong rule gives no
 * other sign.
 */
#include "tools/common/daemon_json.h"
#include "tools/doctor/diagnosis.h"

/* Returns NULL if there is no daemon, or if the caller is not an operator. */
static json_t *fetch_rules(void)
{
    struct reason ignored;

    return daemon_json_call(&(struct request){.type = REQUEST_LIST_RULES}, NULL, 0, &ignored);
}

/* Returns whether the rule names a cgroup and has never matched. */
static bool check_rule(struct diagnosis *diagnosis, json_t *rule)
{
    const char *account, *cgroup;
    int line, has_matched;

    if (json_unpack(rule, "{s:s, s:i, s:s, s:b}", "account", &account, "line", &line, "cgroup",
                    &cgroup, "has_matched", &has_matched))
        return false;
    if (has_matched)
        diagnosis_add(diagnosis, SEVERITY_OK, NULL, "[account %s] on line %d has matched a process",
                      account, line);
    else
        diagnosis_add(diagnosis, SEVERITY_WARNING,
                      *cgroup ? "if a job has run, compare the rule with the cgroups below"
                              : "if its users have run a job, check the ids and the earlier rules",
                      "[account %s] on line %d has never matched a process%s%s", account, line,
                      *cgroup ? ": cgroup = " : "", cgroup);
    return !has_matched && *cgroup;
}

void diagnosis_check_rules(struct diagnosis *diagnosis)
{
    json_t *report = diagnosis->snapshot->status.header.shows_all ? fetch_rules() : NULL, *each;
    bool needs_examples = false;
    size_t i;

    diagnosis->topic = "rules";
    json_array_foreach (json_object_get(report, "rules"), i, each)
        needs_examples |= check_rule(diagnosis, each);
    json_array_foreach (json_object_get(report, "cgroups_seen"), i, each) {
        if (needs_examples)
            diagnosis_add(diagnosis, SEVERITY_NOTE, NULL, "no cgroup rule took a process in %s",
                          json_string_value(each));
    }
    json_decref(report);
}
