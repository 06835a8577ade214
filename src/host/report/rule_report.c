#include "host/report/rule_report.h"

#include <errno.h>

#include "host/report/json_reply.h"

static void add_functions(json_t *functions, const struct account_section *section)
{
    for (uint32_t i = 0; i < section->function_count; i++) {
        const struct virtual_function *function = &section->functions[i];

        json_array_append_new(functions,
                              json_pack("{s:s, s:o}", "account", section->name, "vf",
                                        json_sprintf("%s/%u", function->parent, function->index)));
    }
}

static json_t *describe(const struct registry *registry)
{
    const struct rulebook *rulebook = &registry->settings->rulebook;
    const struct cgroup_examples *examples = &registry->cgroup_examples;
    json_t *rules = json_array(), *paths = json_array(), *functions = json_array();

    for (size_t i = 0; i < rulebook->count; i++) {
        const struct account_section *section = &rulebook->sections[i];

        if (section_has_rule(section))
            json_array_append_new(rules,
                                  json_pack("{s:s, s:i, s:s, s:b, s:b}", "account", section->name,
                                            "line", section->line_number, "cgroup", section->cgroup,
                                            "has_matched", section->has_matched, "has_ids",
                                            section->uids.count || section->gids.count));
        add_functions(functions, section);
    }
    /* Jansson leaves out a path that is not UTF-8. */
    for (size_t i = 0; i < CGROUP_EXAMPLES && *examples->paths[i]; i++)
        json_array_append_new(paths, json_string(examples->paths[i]));
    return json_pack("{s:o, s:o, s:o}", "rules", rules, "functions", functions, "cgroups_seen",
                     paths);
}

int rule_report_send(struct registry *registry, const struct caller *caller,
                     const struct command *command)
{
    if (!caller->is_operator)
        return reason_set(&command->reply->reason, -EPERM,
                          "only root and the daemon's owner may read the configuration's rules");
    pthread_mutex_lock(&registry->lock);

    json_t *report = describe(registry);
    pthread_mutex_unlock(&registry->lock);
    return json_reply_attach(command, report);
}
