/* The settings of the node agent, and the names that a cluster's users see. */
#pragma once

#include <stdint.h>

#define ANNOTATION_PREFIX "fairverbs/"
#define RESOURCE_NAME "fairverbs/bandwidth"

struct agent_settings {
    const char *node;
    uint64_t unit_bps;
    const char *kubelet_folder;
    const char *libraries; /* The tenants' libraries, by their path on the host. */
    const char *sysfs;
};
