/* The daemon's claim on its folder, and the socket in it. */
#pragma once

#include "ipc/folder.h"

struct listener {
    struct folder folder;
    int lock_fd;
    int fd;
};

/* Returns 0 or a negative errno, with a line that says what to do. */
int listener_open(struct listener *listener, struct reason *reason);
void listener_close(struct listener *listener);
