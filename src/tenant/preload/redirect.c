#include "tenant/preload/redirect.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/auxv.h>

#include "ipc/folder.h"
#include "sysfs/sysfs.h"
#include "tenant/preload/next.h"

static const char *const roots[] = {SYSFS_CLASS, SYSFS_VERBS_CLASS, SYSFS_DEVICES, SYSFS_NODES};

/*
 * In a container, /etc/ld.so.preload loads the hooks into setuid programs too. The user who starts
 * such a program must not choose the files that it sees, or the daemon that it trusts.
 */
__attribute__((constructor)) static void distrust_chosen_folder(void)
{
    if (getauxval(AT_SECURE))
        unsetenv(FOLDER_VARIABLE);
}

static const char *skip_slashes(const char *path)
{
    while (*path == '/')
        path++;
    return path;
}

/* What follows `root` in the path, without leading slashes; NULL if the path is not in it. */
static const char *after(const char *path, const char *root)
{
    for (; *root; root++) {
        if (*path != *root)
            return NULL;
        path = *root == '/' ? skip_slashes(path) : path + 1;
    }
    return *path == '/' || !*path ? skip_slashes(path) : NULL;
}

static const char *find_root(const char *path, const char **rest)
{
    for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
        *rest = after(path, roots[i]);
        if (*rest)
            return roots[i];
    }
    return NULL;
}

bool redirect_covers(const char *path)
{
    const char *rest;

    return path && *path == '/' && find_root(path, &rest);
}

/* The tree's name for the first `length` bytes of `path`. */
static bool place_in_tree(const char *path, size_t length, char buffer[PATH_MAX])
{
    int saved_errno = errno;

    folder_choose(buffer);
    errno = saved_errno;

    size_t room = PATH_MAX - strlen(buffer);
    return (size_t)snprintf(strchr(buffer, '\0'), room, "/" SYSFS_TREE "%.*s", (int)length, path) <
           room;
}

static bool exists(const char *path)
{
    int saved_errno = errno;
    bool found = NEXT(access)(path, F_OK) == 0;

    errno = saved_errno;
    return found;
}

const char *redirect_path(const char *path, char buffer[PATH_MAX])
{
    const char *rest = "";
    const char *root = find_root(path, &rest);
    /* The first component below the root decides whether the whole path is redirected. */
    size_t length = strchrnul(rest, '/') - path;

    snprintf(buffer, PATH_MAX, "%.*s", (int)length, path);
    if (!root || exists(buffer) || !place_in_tree(path, length, buffer) || !exists(buffer))
        return path;
    /* A device node must look like a character device even to lstat(), so a link would not do. */
    if (strcmp(root, SYSFS_NODES) == 0 && *rest && *rest != '.' && !path[length])
        return "/dev/null";
    return place_in_tree(path, strlen(path), buffer) ? buffer : path;
}

bool redirect_find_counterpart(const char *path, char buffer[PATH_MAX])
{
    const char *rest;

    return find_root(path, &rest) && !*rest && place_in_tree(path, strlen(path), buffer);
}

bool redirect_reverse(char *resolved)
{
    const char *tree = strstr(resolved, "/" SYSFS_TREE "/");

    if (!tree)
        return false;

    const char *shown = tree + strlen("/" SYSFS_TREE);
    memmove(resolved, shown, strlen(shown) + 1);
    return true;
}
