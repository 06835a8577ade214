/* Network namespaces, as open files. The module has no state. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define NETNS_OWN_PATH "/proc/self/ns/net"

/* Never blocks, whatever the file is. Call this first on a descriptor that a client has passed. */
static inline bool netns_is_namespace(int fd)
{
    struct statx status;
    struct stat own;

    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) == 0 &&
           stat(NETNS_OWN_PATH, &own) == 0 &&
           makedev(status.stx_dev_major, status.stx_dev_minor) == own.st_dev &&
           ioctl(fd, NS_GET_NSTYPE) == CLONE_NEWNET;
}

/* Whether the path leads to the namespace. */
static inline bool netns_is_at(int fd, const char *path)
{
    struct stat status, other;

    return fstat(fd, &status) == 0 && stat(path, &other) == 0 && status.st_dev == other.st_dev &&
           status.st_ino == other.st_ino;
}

/* Finds the user who has created the user namespace that owns the network namespace. */
static inline bool netns_find_owner(int fd, uid_t *owner)
{
    int user_namespace = ioctl(fd, NS_GET_USERNS);

    if (user_namespace < 0)
        return false;

    bool is_found = ioctl(user_namespace, NS_GET_OWNER_UID, owner) == 0;
    close(user_namespace);
    return is_found;
}

/*
 * Moves this process, which must have one thread, into the namespace. An unprivileged process first
 * enters the user namespace that owns the network namespace. Returns 0 or a negative errno.
 */
static inline int netns_enter(int fd)
{
    if (setns(fd, CLONE_NEWNET) == 0)
        return 0;

    int user_namespace = errno == EPERM ? ioctl(fd, NS_GET_USERNS) : -1;
    if (user_namespace < 0)
        return -errno;

    int error = setns(user_namespace, CLONE_NEWUSER) || setns(fd, CLONE_NEWNET) ? -EPERM : 0;
    close(user_namespace);
    return error;
}
