#include "ipc/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static int refuse(const struct folder *folder, int error, const char *cause, struct reason *reason)
{
    return reason_set(reason, error, "cannot use the folder %.200s: %s; set %s to one that you own",
                      folder->path, cause, FOLDER_VARIABLE);
}

static bool is_system_folder(const struct stat *status)
{
    struct stat system;

    return stat(FOLDER_OF_SYSTEM, &system) == 0 && system.st_dev == status->st_dev &&
           system.st_ino == status->st_ino;
}

bool folder_choose(char path[PATH_MAX])
{
    const char *chosen = getenv(FOLDER_VARIABLE);

    if (!chosen || !*chosen)
        chosen = access(FOLDER_OF_SYSTEM, F_OK) == 0 ? FOLDER_OF_SYSTEM : NULL;
    if (chosen)
        snprintf(path, PATH_MAX, "%s", chosen);
    else /* $XDG_RUNTIME_DIR can differ among a user's terminals, ssh sessions and batch jobs. */
        snprintf(path, PATH_MAX, "/tmp/fairverbs-%u", geteuid());
    return !chosen;
}

int folder_open(struct folder *folder, enum folder_use use, struct reason *reason)
{
    bool is_default_private = folder_choose(folder->path);
    struct stat status;

    folder->fd = -1;
    folder->is_system = strcmp(folder->path, FOLDER_OF_SYSTEM) == 0;

    if (use == FOLDER_CREATE && mkdir(folder->path, 0700) && errno != EEXIST)
        return refuse(folder, -errno, strerror(errno), reason);
    folder->fd = open(folder->path,
                      O_PATH | O_DIRECTORY | O_CLOEXEC | (is_default_private ? O_NOFOLLOW : 0));
    if (folder->fd < 0 || fstat(folder->fd, &status))
        return refuse(folder, -errno, strerror(errno), reason);

    bool is_foreign = status.st_uid != geteuid();
    if (is_default_private && is_foreign) {
        folder_close(folder);
        return refuse(folder, -EPERM, "another user owns it", reason);
    }
    folder->is_system = is_foreign || is_system_folder(&status);
    return 0;
}

void folder_close(struct folder *folder)
{
    if (folder->fd >= 0)
        close(folder->fd);
    folder->fd = -1;
}

struct sockaddr_un folder_socket_address(const struct folder *folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" FOLDER_SOCKET,
             folder->fd);
    return address;
}
