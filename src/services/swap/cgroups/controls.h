/*
 * The kernel's files that attribution by cgroup reads and writes: the NBD device's queue in sysfs,
 * and the cgroups. A cgroup is named by its path in the unified hierarchy, such as "/a/b", and a
 * device by a path such as "/dev/nbd0".
 *
 * These functions can block until the device's requests have completed. They return 0, or a
 * negative errno with the cause.
 */
#pragma once

#include <sys/types.h>

#include "services/swap/config/tuning.h"

/* Returns zero if there is no such block device. */
dev_t controls_device_number(const char *device);

/*
 * Lets only `depth` requests go to the export at a time, and makes BFQ choose the next request by
 * its cgroup's weight. The device must have one queue.
 */
int controls_queue_by_cgroup(const char *device, unsigned depth, struct reason *reason);

/* Undoes that. A device that is not under BFQ is left alone. */
int controls_restore_queue(const char *device, struct reason *reason);

/* Limits the size of a request. Under BFQ, a cgroup's turn then lasts for that many bytes too. */
int controls_limit_requests(const char *device, unsigned size_bytes, struct reason *reason);

struct cgroup_identity {
    uint64_t id;
    uint64_t io_id; /* Changes if the io controller is enabled anew, which loses the weights. */
};

/*
 * Finds a cgroup, and enables the memory and io controllers down to it if they are off. Without
 * them, the kernel would charge the cgroup's requests to an ancestor. Failure zeroes `identity`.
 */
int controls_find_cgroup(const char *cgroup, struct cgroup_identity *identity,
                         struct reason *reason);

/*
 * Sets BFQ's weights for this device alone, on the cgroup and on those above it, as weights.h
 * computes them. If `app_table` is NULL, the cgroups get their defaults back.
 */
int controls_set_weights(const char *device, const char *cgroup, const struct app_table *app_table,
                         struct reason *reason);
