#include "host/daemon/caller.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define CGROUPS_BYTES (16 * KIB)

/* It may ask the network. */
static void name_user(uid_t uid, char name[LIMIT_NAME_SIZE])
{
    struct passwd entry, *found;
    struct reason ignored;
    char strings[4096];

    if (getpwuid_r(uid, &entry, strings, sizeof(strings), &found) || !found ||
        account_name_parse(found->pw_name, name, &ignored))
        snprintf(name, LIMIT_NAME_SIZE, "%u", uid);
}

/* The primary one first. The caller frees them. NULL if memory is short. */
static gid_t *read_groups(int socket, gid_t primary, size_t *count)
{
    socklen_t size = 0;

    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);

    gid_t *gids = malloc(size + sizeof(*gids));
    if (!gids)
        return NULL;
    gids[0] = primary;
    *count =
        1 +
        (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, gids + 1, &size) ? 0 : size / sizeof(*gids));
    return gids;
}

/*
 * Returns false unless the peer's process could be read. It may have left since it connected, and
 * another user's may have its id by now.
 */
static bool read_cgroups(const struct ucred *peer, char cgroups[CGROUPS_BYTES])
{
    char path[32];
    struct stat status;

    snprintf(path, sizeof(path), "/proc/%d", peer->pid);

    int process = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (process < 0)
        return false;

    bool is_same = fstat(process, &status) == 0 && status.st_uid == peer->uid;
    int fd = is_same ? openat(process, "cgroup", O_RDONLY | O_CLOEXEC) : -1;
    close(process);
    if (fd < 0)
        return false;

    ssize_t size = read(fd, cgroups, CGROUPS_BYTES - 1);
    close(fd);
    cgroups[size > 0 ? size : 0] = '\0';
    return size > 0;
}

static bool has_cgroup_rule(const struct rulebook *rulebook)
{
    for (size_t i = 0; i < rulebook->count; i++) {
        if (*rulebook->sections[i].cgroup)
            return true;
    }
    return false;
}

/* `name` is the user's, which stands unless a rule takes the caller. */
static int assign(struct caller *caller, struct registry *registry, const struct identity *identity,
                  char name[LIMIT_NAME_SIZE], struct reason *reason)
{
    const struct rulebook *rulebook = &registry->settings->rulebook;

    /* Or hiding would be a way out of a job's account, and for its root into the operator's. */
    if (!*identity->cgroups && has_cgroup_rule(rulebook))
        return reason_set(
            reason, -EACCES,
            "the daemon has rules on cgroups, and cannot read this process's in /proc");

    const struct account_section *rule = rulebook_assign(rulebook, identity, name);
    caller->uid = identity->uid;
    caller->is_confined = rule && *rule->cgroup;
    caller->is_operator = !caller->is_confined && (caller->uid == 0 || caller->uid == geteuid());
    caller->account = registry_hold_account(registry, name);
    return caller->account ? 0 : reason_set(reason, -ENOMEM, "the daemon is out of memory");
}

int caller_identify(struct caller *caller, struct registry *registry, int socket,
                    struct reason *reason)
{
    char name[LIMIT_NAME_SIZE], cgroups[CGROUPS_BYTES];
    struct identity identity = {0};
    struct ucred peer;
    socklen_t size = sizeof(peer);

    gid_t *gids = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size)
                      ? NULL
                      : read_groups(socket, peer.gid, &identity.gid_count);
    if (!gids)
        return reason_set(reason, -errno, "the daemon cannot tell who you are: %s",
                          strerror(errno));
    identity.uid = peer.uid;
    caller->pid = peer.pid;
    identity.gids = gids;
    identity.cgroups = read_cgroups(&peer, cgroups) ? cgroups : "";
    name_user(peer.uid, name);
    pthread_mutex_lock(&registry->lock);

    int error = assign(caller, registry, &identity, name, reason);
    pthread_mutex_unlock(&registry->lock);
    free(gids);
    return error;
}

int caller_assume(struct caller *caller, struct registry *registry, const char *name,
                  struct reason *reason)
{
    char checked[LIMIT_NAME_SIZE];

    if (!memchr(name, 0, LIMIT_NAME_SIZE) || account_name_parse(name, checked, reason))
        return -EINVAL;
    if (!caller->is_operator && strcmp(checked, caller->account->name) != 0)
        return reason_set(reason, -EPERM,
                          "only root and the daemon's owner may choose an account; yours is '%s'",
                          caller->account->name);
    pthread_mutex_lock(&registry->lock);
    caller->account = registry_hold_account(registry, checked);
    pthread_mutex_unlock(&registry->lock);
    caller->is_operator = false;
    caller->is_confined = true;
    return caller->account ? 0 : reason_set(reason, -ENOMEM, "the daemon is out of memory");
}
