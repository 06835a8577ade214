#include "host/identity/cgroups.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/kernel_file.h"
#include "ipc/message.h"

/* The kernel's PROC_CGROUP_INIT_INO, and its PF_EXITING in /proc/PID/stat. */
#define INITIAL_CGROUP_NAMESPACE 0xEFFFFFFB
#define TASK_IS_EXITING 0x4
#define FIELDS_BEFORE_FLAGS 7

static bool is_exiting(int process)
{
    char status[512];

    kernel_file_read(process, "stat", status, sizeof(status));

    const char *field = strrchr(status, ')');
    for (int i = 0; field && i < FIELDS_BEFORE_FLAGS; i++)
        field = strchr(field + 1, ' ');
    return !field || strtoul(field, NULL, 10) & TASK_IS_EXITING;
}

/* The kernel writes each path relative to the root of the reader's cgroup namespace. */
static bool lies_outside_namespace(const char *cgroups)
{
    return strstr(cgroups, ":/../") || strstr(cgroups, ":/..\n");
}

int cgroups_read(const struct ucred *peer, char cgroups[CGROUPS_BYTES], struct reason *reason)
{
    char path[32];
    struct stat status;

    *cgroups = '\0';
    errno = 0;
    if (!peer->pid)
        return reason_set(reason, -EACCES,
                          "this process is outside the daemon's PID namespace; run the daemon in "
                          "the host's");
    snprintf(path, sizeof(path), "/proc/%d", peer->pid);

    /* Check the uid, because the peer may have exited and another user's process reused the pid. */
    int process = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (process >= 0 && fstat(process, &status) == 0 && status.st_uid == peer->uid)
        kernel_file_read(process, "cgroup", cgroups, CGROUPS_BYTES);
    /* cgroup v1, whose lines do not start with 0, shows an exiting process in the root cgroup. */
    if (*cgroups && *cgroups != '0' && is_exiting(process))
        *cgroups = '\0';

    int error = is_shortage(-errno) ? -errno : -EACCES;
    if (process >= 0)
        close(process);
    if (!*cgroups)
        return reason_set(
            reason, error,
            "the daemon cannot read this process's cgroup in /proc; if /proc is mounted with "
            "hidepid, put the daemon in the group that its gid option names");
    if (lies_outside_namespace(cgroups)) {
        *cgroups = '\0';
        return reason_set(reason, -EACCES,
                          "this process is outside the daemon's cgroup namespace; run the daemon "
                          "in the host's");
    }
    return 0;
}

/* Returns the length of the path that has the most levels, and points `deepest` at that path. */
static size_t find_deepest(const char *cgroups, const char **deepest)
{
    size_t max_levels = 0, deepest_length = 0;

    *deepest = "";
    for (const char *path = cgroups; (path = strchr(path, '/')); path += strcspn(path, "\n")) {
        size_t length = strcspn(path, "\n"), levels = 0;

        for (size_t i = 0; i < length; i++)
            levels += path[i] == '/';
        if (levels > max_levels || (levels == max_levels && length > deepest_length)) {
            *deepest = path;
            max_levels = levels;
            deepest_length = length;
        }
    }
    return deepest_length;
}

/*
 * Returns whether the daemon's cgroup namespace hides the paths of clients. In a system container
 * it does not, because the container's init process places both the daemon and the jobs below the
 * namespace's root. A namespace that was made for the daemon alone has the daemon at its root.
 */
static bool hides_clients(void)
{
    char cgroups[CGROUPS_BYTES];
    struct stat status;
    const char *deepest;

    if (stat("/proc/self/ns/cgroup", &status) || status.st_ino == INITIAL_CGROUP_NAMESPACE)
        return false;
    kernel_file_read(AT_FDCWD, "/proc/1/cgroup", cgroups, sizeof(cgroups));
    if (lies_outside_namespace(cgroups))
        return true;
    kernel_file_read(AT_FDCWD, "/proc/self/cgroup", cgroups, sizeof(cgroups));
    return find_deepest(cgroups, &deepest) <= strlen("/");
}

int cgroups_check_namespace(const struct rulebook *rulebook,
                            const struct operator_origins *operators_from, struct reason *reason)
{
    if ((rulebook_has_cgroup_rule(rulebook) || operators_from->cgroup_count) && hides_clients())
        return reason_set(
            reason, -EINVAL,
            "no cgroup rule could match, since the daemon has a cgroup namespace of "
            "its own; run it in the host's PID and cgroup namespaces, as with "
            "--pid=host --cgroupns=host, or 'nsenter --target 1 --cgroup fairverbsd'");
    return 0;
}

void cgroup_examples_add(struct cgroup_examples *examples, const char *cgroups)
{
    char path[RULE_CGROUP_SIZE];
    const char *deepest;
    int length = (int)find_deepest(cgroups, &deepest);
    size_t replaced = 0;

    if (!length)
        return;
    snprintf(path, sizeof(path), "%.*s", length, deepest);
    while (replaced + 1 < CGROUP_EXAMPLES && strcmp(examples->paths[replaced], path) != 0)
        replaced++;
    memmove(examples->paths[1], examples->paths[0], replaced * sizeof(path));
    memcpy(examples->paths[0], path, sizeof(path));
}
