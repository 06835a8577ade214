/*
 * Executes `fairverbs fault` for one of the caller's own tenants. The session's thread calls this.
 * It holds the registry's lock, which keeps the tenant alive, while the engine's thread applies the
 * fault.
 */
#pragma once

#include "host/daemon/parts.h"

/* Answers REQUEST_FAULT. Returns 0 or a negative errno. */
int injection_execute(struct daemon *daemon, const struct caller *caller,
                      const struct fault_request *request, struct reason *reason);
