/*
 * Finds the folder that holds the daemon's socket. The folder's permissions decide who may connect.
 * The module has no state.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/un.h>

#include "base/log.h"

#define FOLDER_VARIABLE "FAIRVERBS_DIR"
#define FOLDER_SOCKET "socket"
#define FOLDER_OF_SYSTEM "/run/fairverbs"

struct folder {
    char path[PATH_MAX];
    int fd; /* O_PATH. */
    /* The folder is /run/fairverbs or another user's, so no private daemon may start there. */
    bool is_system;
};

enum folder_use {
    FOLDER_FIND,
    FOLDER_CREATE, /* Create the folder, with mode 0700, if it is missing. */
};

/*
 * Chooses $FAIRVERBS_DIR if it is set, otherwise /run/fairverbs if it exists, and otherwise the
 * user's private folder. Returns true in the last case.
 */
bool folder_choose(char path[PATH_MAX]);

/*
 * Opens the folder that folder_choose() names. Returns 0 or a negative errno, and sets `path` and
 * `is_system` in both cases.
 */
int folder_open(struct folder *folder, enum folder_use use, struct reason *reason);
void folder_close(struct folder *folder);

/*
 * The socket's address. It goes through /proc/self/fd, so it fits sun_path however long the
 * folder's path is, and is valid only while the folder is open.
 */
struct sockaddr_un folder_socket_address(const struct folder *folder);
