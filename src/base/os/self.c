#include "base/os/self.h"

#include <errno.h>
#include <libgen.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int self_find(const char *relative, char path[PATH_MAX], struct reason *reason)
{
    char program[PATH_MAX];
    char wanted[2 * PATH_MAX];

    if (!realpath("/proc/self/exe", program))
        return reason_set(reason, -errno, "cannot find this program's folder: %s; mount /proc",
                          strerror(errno));
    snprintf(wanted, sizeof(wanted), "%s/%s", dirname(program), relative);
    if (!realpath(wanted, path))
        return reason_set(reason, -errno,
                          "cannot find %.250s: %s; build or install fairverbs again", wanted,
                          strerror(errno));
    return 0;
}

uint32_t self_count_cores(void)
{
    cpu_set_t allowed;

    return sched_getaffinity(0, sizeof(allowed), &allowed) ? 1 : CPU_COUNT(&allowed);
}
