/* What a connection and its objects take of the quotas and of the daemon. */
#pragma once

#include "host/nic/context.h"
#include "host/usage/ledger.h"

/* `context` may be NULL. With a `request`, it is what they take if that succeeds. */
struct resources resources_of(const struct engine *engine, const struct context *context,
                              const struct request *request);
