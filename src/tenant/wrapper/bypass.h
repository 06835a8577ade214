/*
 * Decides when a QP must bypass the gate, and whether the account lets any QP do so. Any thread may
 * call these functions, with no lock of a context.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

/*
 * Whether the account has the term require-gate. The daemon's first answer holds for the life of
 * the process. Without a daemon, nothing is forbidden.
 */
bool bypass_is_forbidden(void);

/* Logs the process's first refusal, and returns NULL with errno set to EOPNOTSUPP. */
void *bypass_refuse(const struct ibv_device *device, const char *what);

/*
 * Whether the program may later read the memory of a CQ on this device. A gated QP completes on a
 * hidden CQ, and no verb can move the QP back, so this must be known when the QP is created.
 */
bool bypass_is_needed(const struct ibv_device *device);
