/*
 * The mounts that enrol a container, which must all be read-only. The daemon's folder is mounted,
 * and not the socket, because a restarted daemon creates a new socket. A variable would replace the
 * image's own value, so /etc/ld.so.preload loads the libraries.
 */
#pragma once

#include <stdio.h>

#include "abi/library.h"
#include "ipc/folder.h"

#define CONTAINER_MOUNT_COUNT 3

struct container_mount {
    char host_path[PATH_MAX + sizeof("/" LIBRARY_CONTAINER_LIST_NAME)];
    const char *container_path;
};

/* `libraries` and `folder` are paths on the host. */
static inline void container_mounts_list(const char *libraries, const char *folder,
                                         struct container_mount mounts[CONTAINER_MOUNT_COUNT])
{
    size_t size = sizeof(mounts->host_path);

    snprintf(mounts[0].host_path, size, "%s", libraries);
    mounts[0].container_path = LIBRARY_FOLDER_IN_CONTAINER;
    snprintf(mounts[1].host_path, size, "%s/" LIBRARY_CONTAINER_LIST_NAME, libraries);
    mounts[1].container_path = "/etc/ld.so.preload";
    snprintf(mounts[2].host_path, size, "%s", folder);
    mounts[2].container_path = FOLDER_OF_SYSTEM;
}
