/* The check of the configuration file's rules, which fail silently by matching no process. */
#include "tools/common/daemon_json.h"
#include "tools/doctor/diagnosis.h"

/* Returns NULL if there is no daemon, or if the caller is not an operator. */
static json_t *ask_daemon(void)
{
    struct reason ignored;

    return daemon_json_call(&(struct request){.type = REQUEST_LIST_RULES}, NULL, 0, &ignored);
}

/* Returns whether the rule names a cgroup and has never matched. */
static bool check_rule(struct checkup *checkup, json_t *rule)
{
    const char *account, *cgroup;
    int line, has_matched;

    if (json_unpack(rule, "{s:s, s:i, s:s, s:b}", "account", &account, "line", &line, "cgroup",
                    &cgroup, "has_matched", &has_matched))
        return false;
    if (has_matched)
        checkup_add(checkup, SEVERITY_OK, NULL, "[account %s] on line %d has matched a process",
                    account, line);
    else
        checkup_add(checkup, SEVERITY_WARNING,
                    *cgroup ? "if a job has run, compare the rule with the cgroups below"
                            : "if its users have run a job, check the ids and the earlier rules",
                    "[account %s] on line %d has never matched a process%s%s", account, line,
                    *cgroup ? ": cgroup = " : "", cgroup);
    return !has_matched && *cgroup;
}

void checkup_rules(struct checkup *checkup)
{
    json_t *report = checkup->reading->status.header.shows_all ? ask_daemon() : NULL, *each;
    bool needs_examples = false;
    size_t i;

    checkup->topic = "rules";
    json_array_foreach (json_object_get(report, "rules"), i, each)
        needs_examples |= check_rule(checkup, each);
    json_array_foreach (json_object_get(report, "cgroups_seen"), i, each) {
        if (needs_examples)
            checkup_add(checkup, SEVERITY_NOTE, NULL, "no cgroup rule took a process in %s",
                        json_string_value(each));
    }
    json_decref(report);
}
