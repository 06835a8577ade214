/*
 * A tenant's shared file, mapped in the daemon. An ordinary tenant's file is sealed and filled, so
 * that nothing the tenant does can fault or stall the engine. An operator's may stay as it is.
 */
#pragma once

#include <sys/types.h>

#include "abi/protocol.h"

struct segment {
    uint8_t *base;
    uint64_t size;
    uint64_t address; /* Where the tenant says that it has the same bytes. */
    uint32_t queues;  /* How many lie in it. */
    struct list mrs;  /* Those that reach their memory through it. */
    struct file_view *view;
};

/*
 * Checks and maps a range of `fd`, which stays the caller's. A sealed file cannot be mapped again,
 * so the contexts of one `process` share their mapping of it; zero shares with nobody. The caller
 * has checked who may ask for `stays_unsealed`. Returns 0 or a negative errno.
 */
int segment_map(int fd, const struct share_request *range, pid_t process, struct segment **mapped);

/* Takes NULL. */
void segment_unmap(struct segment *segment);
