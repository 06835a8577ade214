/* A tenant's memfd, mapped here so that nothing the tenant does can fault or stall the engine. */
#pragma once

#include "abi/protocol.h"
#include "base/list.h"

struct segment {
    uint8_t *base;
    uint64_t size;
    uint64_t address; /* Where the tenant says that it has the same bytes. */
    uint32_t queues;  /* How many lie in it. */
    struct list mrs;  /* Those that reach their memory through it. */
};

/* Checks, seals and maps a range of `fd`, which stays the caller's. Returns 0 or a negative errno.
 */
int segment_map(int fd, const struct share_request *range, struct segment **mapped);

/* Takes NULL. */
void segment_unmap(struct segment *segment);
