/*
 * Allocates registered memory. It is backed by a memfd, which fv0 can map and so reach at full
 * speed.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "base/log.h"

/* A zeroed struct holds no memory. */
struct registered {
    uint8_t *bytes;
    size_t size;
    int fd;
    struct ibv_mr *mr;
};

/*
 * Maps `size` bytes, over the caller's own range at `address` unless that is NULL, and registers
 * them unless `pd` is NULL. Returns 0, or a negative errno with the cause and nothing to destroy.
 */
int registered_create(struct registered *memory, struct ibv_pd *pd, void *address, size_t size,
                      int remote_access, struct reason *reason);

/* Pass `unmaps` as false to leave the caller's own range mapped. */
void registered_destroy(struct registered *memory, bool unmaps);
