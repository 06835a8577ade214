/* Passes a fault to the engine, for one of the caller's own tenants. */
#pragma once

#include "host/policy/registry.h"

/* Answers REQUEST_FAULT. Returns 0 or a negative errno. */
int injection_order(struct registry *registry, const struct caller *caller,
                    const struct fault_request *request, struct reason *reason);
