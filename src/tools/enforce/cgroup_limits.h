/* Writes an account's quotas into the kernel's rdma controller, under cgroup v1 or v2. */
#pragma once

#include <glob.h>
#include <limits.h>

#include "abi/terms.h"
#include "base/log.h"

struct rdma_hierarchy {
    char root[PATH_MAX]; /* The mount point. */
    bool is_unified;     /* Under cgroup v2, each ancestor must enable the controller. */
};

/* Returns 0, or -ENOENT with the cause. */
int rdma_hierarchy_find(struct rdma_hierarchy *hierarchy, struct reason *reason);

/*
 * Lists the folders of the cgroups that a rule's pattern names, each with a slash at its end. The
 * caller calls globfree().
 */
void rdma_hierarchy_list(const struct rdma_hierarchy *hierarchy, const char *pattern,
                         glob_t *folders);

/* Whether the terms set some of the quotas from which `hca_object` is derived, but not all. */
bool cgroup_limits_are_incomplete(const struct terms *terms);

/* Whether the terms set or remove any limit of the controller. */
bool cgroup_limits_are_given(const struct terms *terms);

/*
 * Prints the shell commands that limit the cgroup on each RDMA device, and makes the same writes
 * unless `is_dry_run`. Returns 0, or a negative errno with the cause.
 */
int cgroup_limits_apply(const struct rdma_hierarchy *hierarchy, const char *folder,
                        const struct terms *terms, bool is_dry_run, struct reason *reason);
