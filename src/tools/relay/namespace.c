#include "tools/relay/namespace.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/os/kernel_file.h"
#include "base/os/netns.h"

#define RELAY_NAME_LINE "fairverbs-relay\n"

static bool write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool is_written = fd >= 0 && write(fd, text, strlen(text)) >= 0;

    if (fd >= 0)
        close(fd);
    return is_written;
}

/*
 * Maps the user and the group to themselves, so that programs see the ids that they have outside.
 */
static bool create_with_user_namespace(void)
{
    char users[32], groups[32];

    snprintf(users, sizeof(users), "%u %u 1", geteuid(), geteuid());
    snprintf(groups, sizeof(groups), "%u %u 1", getegid(), getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 && write_file("/proc/self/uid_map", users) &&
           write_file("/proc/self/setgroups", "deny") && write_file("/proc/self/gid_map", groups);
}

static int create(struct relay_namespace *netns, struct reason *reason)
{
    char groups[32];

    if (!(geteuid() == 0 && unshare(CLONE_NEWNET) == 0) && !create_with_user_namespace())
        return reason_set(reason, -EPERM,
                          "--with-ip needs a user namespace, which this host refuses: %s; see the "
                          "sysctls user.max_user_namespaces, kernel.unprivileged_userns_clone and "
                          "kernel.apparmor_restrict_unprivileged_userns",
                          strerror(errno));
    if ((netns->fd = open(NETNS_OWN_PATH, O_RDONLY | O_CLOEXEC)) < 0)
        return reason_set(reason, -errno, "cannot open " NETNS_OWN_PATH ": %s", strerror(errno));

    /* As in a container, programs may ping and use low ports. /proc/sys may be read-only. */
    snprintf(groups, sizeof(groups), "%u %u", getegid(), getegid());
    write_file("/proc/sys/net/ipv4/ping_group_range", groups);
    write_file("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    return 0;
}

int namespace_enter(struct relay_namespace *netns, const char *path, struct reason *reason)
{
    *netns = (struct relay_namespace){.path = path};
    if (!path)
        return create(netns, reason);
    if ((netns->fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
        return reason_set(reason, -errno, "cannot open %.250s: %s", path, strerror(errno));
    if (!netns_is_namespace(netns->fd))
        return reason_set(reason, -EINVAL, "%.250s is not a network namespace", path);

    int error = netns_enter(netns->fd);
    if (error)
        return reason_set(reason, error,
                          "cannot enter %.250s: %s; attach it as its owner or as root", path,
                          strerror(-error));
    return 0;
}

static bool is_relay(pid_t process)
{
    char path[64], name[sizeof(RELAY_NAME_LINE) + 1];

    snprintf(path, sizeof(path), "/proc/%d/comm", process);
    kernel_file_read(AT_FDCWD, path, name, sizeof(name));
    return strcmp(name, RELAY_NAME_LINE) == 0;
}

/*
 * Returns `process` if that is a process in the namespace, and otherwise zero. Relays do not count,
 * or the relays of two endpoints would keep each other and their namespace alive.
 */
static pid_t check_member(const struct relay_namespace *netns, pid_t process)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/ns/net", process);
    if (process <= 0 || process == getpid() || !netns_is_at(netns->fd, path))
        return 0;
    return is_relay(process) ? 0 : process;
}

bool namespace_is_used(struct relay_namespace *netns)
{
    if ((netns->path && netns_is_at(netns->fd, netns->path)) ||
        (netns->member = check_member(netns, netns->member)))
        return true;

    DIR *processes = opendir("/proc");
    if (!processes)
        return true;

    const struct dirent *entry;
    while (!netns->member && (entry = readdir(processes)))
        netns->member = check_member(netns, (pid_t)strtol(entry->d_name, NULL, 10));
    closedir(processes);
    return netns->member;
}
