/* Registered memory that every device reaches at full speed: for a software one, a memfd. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "base/log.h"

/* Zeroed memory is none. */
struct registered {
    uint8_t *bytes;
    size_t size;
    int fd;
    struct ibv_mr *mr;
};

/*
 * `address` is NULL, or a range of the caller's to map it over. With no `pd` it is only mapped.
 * Returns 0, or a negative errno with the cause, having made nothing.
 */
int registered_create(struct registered *memory, struct ibv_pd *pd, void *address, size_t size,
                      int remote_access, struct reason *reason);

/* Leaves a range of the caller's mapped. */
void registered_destroy(struct registered *memory, bool unmaps);
