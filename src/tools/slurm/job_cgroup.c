#include "tools/slurm/job_cgroup.h"

#include <stdio.h>
#include <string.h>

/*
 * Under cgroup v1 a task is in /slurm/uid_U/job_J/step_S, and under v2 below
 * /system.slice/slurmstepd.scope/job_J/step_S. Sites and releases vary all but the step's name.
 */
#define STEP_PREFIX "/step_"

bool job_cgroup_find(pid_t task, char path[PATH_MAX])
{
    char line[PATH_MAX];

    snprintf(line, sizeof(line), "/proc/%d/cgroup", task);
    *path = '\0';

    FILE *cgroups = fopen(line, "re");
    while (cgroups && !*path && fgets(line, sizeof(line), cgroups)) {
        const char *start = strchr(line, '/'), *step = strstr(line, STEP_PREFIX);

        if (step)
            snprintf(path, PATH_MAX, "%.*s", (int)(step - start), start);
    }
    if (cgroups)
        fclose(cgroups);
    return *path;
}
