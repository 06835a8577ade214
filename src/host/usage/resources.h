/*
 * Computes how much of the quotas and of the daemon's shared resources a session and its objects
 * use. The session's thread calls this, and needs no lock.
 */
#pragma once

#include "host/nic/verbs/directory.h"
#include "host/usage/usage.h"

/*
 * `context` is NULL if the session has none. With a `request`, returns what the session will use if
 * that request succeeds.
 */
struct resources resources_of(const struct nic *nic, const struct context *context,
                              const struct request *request);
