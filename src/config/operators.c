#include "config/operators.h"

#include <errno.h>
#include <stdio.h>
#include <strings.h>

int operator_origins_parse(struct operator_origins *origins, const char *list,
                           struct reason *reason)
{
    char copy[OPERATORS_MAX_CGROUPS * RULE_CGROUP_SIZE], *rest = copy;

    *origins = (struct operator_origins){0};
    if (snprintf(copy, sizeof(copy), "%s", list) >= (int)sizeof(copy))
        return reason_set(reason, -EINVAL, "give at most %zu characters", sizeof(copy) - 1);
    for (const char *item; (item = strtok_r(rest, ", \t", &rest));) {
        if (strcasecmp(item, "host") == 0)
            origins->has_host = true;
        else if (origins->cgroup_count == OPERATORS_MAX_CGROUPS)
            return reason_set(reason, -EINVAL, "give at most %d cgroups", OPERATORS_MAX_CGROUPS);
        else if (cgroup_pattern_parse(item, origins->cgroups[origins->cgroup_count++], reason))
            return reason_set(reason, -EINVAL,
                              "give host, or a cgroup such as /system.slice/admin.service");
    }
    if (!origins->has_host && !origins->cgroup_count)
        return reason_set(reason, -EINVAL, "give host, cgroups, or both");
    return 0;
}
