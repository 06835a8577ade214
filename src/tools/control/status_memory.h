/* The part of `fairverbs status` that shows the memory path of each tenant's registered memory. */
#pragma once

#include <jansson.h>

#include "ipc/status.h"

/* Prints nothing if no tenant of the port has registered memory. Returns 0 or a negative errno. */
int status_memory_print(const struct status *status, uint32_t port);

json_t *status_memory_to_json(const struct tenant_status *tenant);
