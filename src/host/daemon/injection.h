/* Passes a fault to the engine, for one of the caller's own tenants. */
#pragma once

#include "host/daemon/parts.h"

/* Answers REQUEST_FAULT. Returns 0 or a negative errno. */
int injection_execute(struct daemon *daemon, const struct caller *caller,
                      const struct fault_request *request, struct reason *reason);
