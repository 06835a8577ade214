/* Reads from the Kubernetes API server, as the service account of the agent's pod. */
#pragma once

#include <jansson.h>

#include "base/log.h"

/* Returns a new reference to the `metadata` of a pod on that node, or NULL with the cause. */
json_t *api_server_read_pod(const char *node, const char *uid, struct reason *reason);
