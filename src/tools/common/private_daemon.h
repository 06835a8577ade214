/*
 * Starts a private daemon for a user who has no daemon. The functions change the environment and
 * fork, so the caller must be single-threaded.
 */
#pragma once

#include "base/log.h"

/*
 * Connects like client_connect(), but first starts a daemon if the folder is the user's own and no
 * daemon runs there. That daemon is detached from the caller, and exits when it has had no client
 * for a while. The function sets $FAIRVERBS_DIR to the folder's absolute path.
 */
int private_daemon_connect(struct reason *reason);

/*
 * Call it with the device that the user has named, or NULL. If the name is fv0, a private daemon
 * that this process or its children start provides fv0 even on a host with real devices.
 */
void private_daemon_want_device(const char *name);
