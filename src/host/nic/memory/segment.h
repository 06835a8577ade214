/*
 * A segment is a range of a tenant's shared file, mapped in the daemon. An ordinary tenant's file
 * must be sealed and fully allocated, so that nothing the tenant does can make the engine take a
 * page fault or wait. An operator's file may stay unsealed.
 *
 * Session threads map and unmap segments. A mutex in segment.c protects the mappings that contexts
 * share.
 */
#pragma once

#include <sys/types.h>

#include "abi/protocol.h"

struct segment {
    uint8_t *base;
    uint64_t size;
    uint64_t address; /* The address at which the tenant claims to have mapped the same bytes. */
    uint32_t queues;  /* References from the queues that lie in the segment. */
    struct list mrs;  /* The regions that are mapped through the segment. */
    struct file_view *view;
};

/*
 * Checks and maps a range of `fd`, which the caller still owns. A sealed file cannot be mapped for
 * writing again, so the contexts of one `process` share their mapping of the file. A `process` of
 * zero shares with no other context. The caller must have checked that the client may set
 * `stays_unsealed`. Returns 0 or a negative errno.
 */
int segment_map(int fd, const struct share_request *range, pid_t process, struct segment **mapped);

/* Takes NULL. */
void segment_unmap(struct segment *segment);
