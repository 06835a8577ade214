/* The daemon that `fairverbs run` starts for a user who has none. */
#pragma once

#include "base/log.h"

/*
 * Connects as client_connect() does, after starting a daemon if the folder is the user's own and
 * none runs there. That daemon is nobody's child, and leaves when it has no client. The folder's
 * absolute path is left in $FAIRVERBS_DIR.
 */
int private_daemon_connect(struct reason *reason);

/*
 * For a command whose user has named a device, or NULL. If that is fv0, a private daemon that this
 * process or its children start has it even beside real devices.
 */
void private_daemon_want_device(const char *name);
