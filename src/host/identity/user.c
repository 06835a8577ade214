#include "host/identity/user.h"

#include <errno.h>
#include <grp.h>
#include <pthread.h>
#include <pwd.h>
#include <shadow/subid.h>
#include <stdlib.h>

#include "base/units.h"
#include "ipc/message.h"
#include "params/terms.h"

/* Replaces a subordinate uid (see subuid(5)) by the uid of its owner, and leaves any other uid. */
static void find_owner(uid_t *uid)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* libsubid has static state. */
    uid_t *owners = NULL;

    pthread_mutex_lock(&lock);
    if (subid_get_uid_owners(*uid, &owners) > 0)
        *uid = owners[0];
    pthread_mutex_unlock(&lock);
    free(owners);
}

/* `owner` is NULL unless the peer's uid is a subordinate uid. */
static int read_groups(struct user *user, int socket, gid_t primary, const struct passwd *owner)
{
    socklen_t size = 0;
    int owner_gid_count = 0;
    gid_t none;

    getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    if (owner)
        getgrouplist(owner->pw_name, owner->pw_gid, &none, &owner_gid_count);
    user->gids = malloc(size + (1 + owner_gid_count) * sizeof(gid_t));
    if (!user->gids)
        return -ENOMEM;
    user->gids[0] = primary;
    user->gid_count = 1;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, user->gids + 1, &size) == 0)
        user->gid_count += size / sizeof(gid_t);
    if (owner && getgrouplist(owner->pw_name, owner->pw_gid, user->gids + user->gid_count,
                              &owner_gid_count) > 0)
        user->gid_count += owner_gid_count;
    return 0;
}

int user_find(struct user *user, int socket, const struct ucred *peer)
{
    struct passwd entry, *found;
    struct reason ignored;
    char strings[4096];
    int error = getpwuid_r(peer->uid, &entry, strings, sizeof(strings), &found);

    /* A real user whose uid lies in another user's range keeps an account of their own. */
    user->uid = peer->uid;
    if (!found)
        find_owner(&user->uid);
    if (user->uid != peer->uid)
        error = getpwuid_r(user->uid, &entry, strings, sizeof(strings), &found);
    /* Otherwise a lack of descriptors would put the user in an account named by number. */
    if (is_shortage(-error))
        return -error;
    if (!found || account_name_parse(found->pw_name, user->name, &ignored))
        snprintf(user->name, sizeof(user->name), "%u", user->uid);
    return read_groups(user, socket, peer->gid, user->uid != peer->uid ? found : NULL);
}

int user_find_by_name(struct user *user, const char *name)
{
    struct passwd entry, *found;
    char strings[4096];
    uint64_t uid;

    *user = (struct user){0};
    snprintf(user->name, sizeof(user->name), "%s", name);
    getpwnam_r(name, &entry, strings, sizeof(strings), &found);
    if (found) {
        user->uid = found->pw_uid;
        return read_groups(user, -1, found->pw_gid, found);
    }
    /* Only a user who has no name has an account that is named by number. */
    if (units_parse_count(name, 0, UINT32_MAX - 1, &uid))
        return -ENOENT;
    user->uid = uid;
    getpwuid_r(user->uid, &entry, strings, sizeof(strings), &found);
    return found ? -ENOENT : 0;
}
