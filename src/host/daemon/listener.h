/*
 * Locks the daemon's folder against a second daemon, and creates the control socket in the folder.
 * Only the main thread uses it.
 */
#pragma once

#include "ipc/folder.h"

struct listener {
    struct folder folder;
    int lock_fd;
    int fd;
};

/* Returns 0, or a negative errno with the cause. */
int listener_open(struct listener *listener, struct reason *reason);
void listener_close(struct listener *listener);
