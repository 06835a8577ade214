/*
 * A memory space is the registered memory of one context, with the state that the engine needs to
 * reach that memory. The context's session thread opens and closes the space, and adds and removes
 * keys. The engine's thread does everything else.
 */
#pragma once

#include "host/nic/memory/staging.h"

struct mr;

struct kernel_copier {
    /* Why kernel copies are not allowed, or STAGING_NONE if they are. */
    _Atomic enum staging_cause cause;
    pid_t pid;
    uint64_t probe_address; /* An address in the tenant. See `struct kernel_copy_interlock`. */
    uint32_t sequence;      /* The daemon's own copy of the interlock's sequence number. */
};

struct memory_space {
    struct engine *engine;
    struct port_tenant *tenant;
    struct context_page *page;
    struct mr *_Atomic *keys; /* A hash table of regions and windows, by key. */
    struct kernel_copier kernel_copier;
    uint32_t busy_regions_posted; /* The daemon's own copy of the count in `page`. */
    _Atomic uint64_t unmapped_bytes[UNMAPPED_CAUSE_COUNT];
    struct staging staging;
};

/* The space must be zeroed memory. */
void memory_space_init(struct memory_space *space, struct port_tenant *tenant);

/* Adds the socket that wakes the tenant's context thread to `for_tenant`. Returns 0 or a negative
 * errno. */
int memory_space_open(struct memory_space *space, struct context_page *page,
                      struct descriptors *for_tenant);

/* Also takes a space that has only been initialized, or that failed to open. */
void memory_space_close(struct memory_space *space);

/* Adds the bytes that the engine has not mapped to the tenant's row of the status. */
void memory_space_describe(const struct memory_space *space, struct tenant_status *row);
