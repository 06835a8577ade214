/* The folder that holds a daemon's socket. Its permissions decide who may connect. */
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
    int fd;         /* O_PATH. */
    bool is_system; /* /run/fairverbs or another user's: no private daemon may stand in. */
};

enum folder_use {
    FOLDER_FIND,
    FOLDER_CREATE, /* A missing folder is made, with mode 0700. */
};

/*
 * Gives $FAIRVERBS_DIR; if that is unset, /run/fairverbs if it exists, else the user's private
 * folder. Returns whether it is the last.
 */
bool folder_choose(char path[PATH_MAX]);

/* Opens that folder. Returns 0 or a negative errno. Either way `path` and `is_system` are set. */
int folder_open(struct folder *folder, enum folder_use use, struct reason *reason);
void folder_close(struct folder *folder);

/* The socket's address, which is short however long the folder's path is. */
struct sockaddr_un folder_socket_address(const struct folder *folder);
