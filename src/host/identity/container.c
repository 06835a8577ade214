#include "host/identity/container.h"

#include <errno.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "ipc/message.h"

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5. */
#endif

/* The kernel's PROC_PID_INIT_INO. */
#define INITIAL_PID_NAMESPACE 0xEFFFFFFC
/* Ids for clients that pass no namespace start here, above every inode number. */
#define FIRST_ANONYMOUS_ID (UINT64_C(1) << 63)

/*
 * Returns the depth of the process's PID namespace, which is the number of pids in its NSpid line,
 * and closes the pidfd. Unlike /proc/PID/status, a pidfd's fdinfo is readable where /proc hides
 * other users' processes. Returns 0 if the process has exited, or a negative errno: -ENOSYS before
 * Linux 5.5. Stores the line's last pid in `inner_pid`, unless that pointer is NULL.
 */
static int read_depth_and_close(int pidfd, pid_t *inner_pid)
{
    char path[48], line[512];
    int depth = -ENOSYS;

    if (pidfd < 0)
        return errno == ESRCH || errno == EINVAL ? 0 : -errno;
    snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", pidfd);

    FILE *file = fopen(path, "re");
    if (!file)
        depth = -errno;
    while (file && fgets(line, sizeof(line), file)) {
        if (strncmp(line, "NSpid:", strlen("NSpid:")) != 0)
            continue;
        depth = 0;
        for (const char *tab = line; (tab = strchr(tab + 1, '\t')) && tab[1] != '-'; depth++) {
            if (inner_pid)
                *inner_pid = (pid_t)strtol(tab, NULL, 10);
        }
    }
    if (file)
        fclose(file);
    close(pidfd);
    return depth;
}

/* Without SO_PEERPIDFD there is a race: the peer may have exited, and its pid been reused. */
static int open_peer(int socket, pid_t pid)
{
    socklen_t size = sizeof(int);
    int pidfd;

    if (getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) == 0)
        return pidfd;
    return errno == ENOPROTOOPT ? pidfd_open(pid, 0) : -1;
}

pid_t container_inner_pid(pid_t pid)
{
    pid_t inner_pid = 0;

    read_depth_and_close(pidfd_open(pid, 0), &inner_pid);
    return inner_pid;
}

int container_peer_namespace(int socket, pid_t pid)
{
    /* Only the daemon's namespace and its descendants have pids that the daemon can see. */
    if (!pid)
        return PEER_NAMESPACE_OTHER;

    int own_depth = read_depth_and_close(pidfd_open(getpid(), 0), NULL);
    int peer_depth = own_depth < 0 ? own_depth : read_depth_and_close(open_peer(socket, pid), NULL);
    if (is_shortage(peer_depth))
        return peer_depth;
    if (peer_depth < 0)
        return PEER_NAMESPACE_UNKNOWN;
    return peer_depth == own_depth ? PEER_NAMESPACE_OWN : PEER_NAMESPACE_OTHER;
}

static uint64_t inode_of(int fd)
{
    struct stat status;

    return fstat(fd, &status) ? 0 : status.st_ino;
}

static uint64_t inode_at(const char *path)
{
    struct stat status;

    return stat(path, &status) ? 0 : status.st_ino;
}

bool container_is_namespace(int fd)
{
    struct statfs system;

    return fstatfs(fd, &system) == 0 && system.f_type == NSFS_MAGIC &&
           ioctl(fd, NS_GET_NSTYPE) == CLONE_NEWPID;
}

static bool has_own_user_namespace(int fd)
{
    int users = ioctl(fd, NS_GET_USERNS);
    bool is_own = users >= 0 && inode_of(users) != inode_at("/proc/self/ns/user");

    if (users >= 0)
        close(users);
    return is_own;
}

/*
 * Returns whether the outermost PID namespace below the daemon's has a user namespace of its own.
 * An inner namespace proves nothing, because root in the outer namespace can start it as any uid.
 */
// NOLINTNEXTLINE(misc-no-recursion): PID namespaces nest 32 deep at most.
static bool is_rootless(int fd, uint64_t daemon_namespace)
{
    int parent = ioctl(fd, NS_GET_PARENT);

    if (parent < 0)
        return false;

    bool result = inode_of(parent) == daemon_namespace ? has_own_user_namespace(fd)
                                                       : is_rootless(parent, daemon_namespace);
    close(parent);
    return result;
}

struct container container_identify(int fd, enum peer_namespace peer_namespace)
{
    static _Atomic uint64_t next_anonymous_id = FIRST_ANONYMOUS_ID;
    uint64_t own_inode = inode_at("/proc/self/ns/pid");
    uint64_t claimed = container_is_namespace(fd) ? inode_of(fd) : 0;

    if (claimed == own_inode && peer_namespace != PEER_NAMESPACE_OTHER)
        return (struct container){0};
    if (!claimed || claimed == own_inode)
        return (struct container){.id = next_anonymous_id++};
    return (struct container){claimed, claimed == INITIAL_PID_NAMESPACE,
                              is_rootless(fd, own_inode)};
}
