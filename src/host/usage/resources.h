/* What a connection and its objects take of the quotas and of the daemon. */
#pragma once

#include "host/nic/verbs/directory.h"
#include "host/usage/usage.h"

/* `context` may be NULL. With a `request`, it is what they take if that succeeds. */
struct resources resources_of(const struct nic *nic, const struct context *context,
                              const struct request *request);
