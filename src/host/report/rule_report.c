#include "host/report/rule_report.h"

#include <errno.h>

#include "host/report/json_reply.h"

static json_t *describe(const struct registry *registry)
{
    const struct rulebook *rulebook = &registry->settings->rulebook;
    const struct cgroup_examples *examples = &registry->cgroup_examples;
    json_t *rules = json_array(), *paths = json_array();

    for (size_t i = 0; i < rulebook->count; i++) {
        const struct account_section *section = &rulebook->sections[i];

        if (section_has_rule(section))
            json_array_append_new(rules,
                                  json_pack("{s:s, s:i, s:s, s:b}", "account", section->name,
                                            "line", section->line_number, "cgroup", section->cgroup,
                                            "has_matched", section->has_matched));
    }
    /* Jansson leaves out a path that is not UTF-8. */
    for (size_t i = 0; i < CGROUP_EXAMPLES && *examples->paths[i]; i++)
        json_array_append_new(paths, json_string(examples->paths[i]));
    return json_pack("{s:o, s:o}", "rules", rules, "cgroups_seen", paths);
}

int rule_report_send(struct registry *registry, const struct caller *caller,
                     const struct command *command)
{
    if (!caller->is_operator)
        return -EPERM;
    pthread_mutex_lock(&registry->lock);

    json_t *report = describe(registry);
    pthread_mutex_unlock(&registry->lock);
    return json_reply_attach(command, report);
}
