/* Protection domains and memory regions: what a key opens, and how the engine gets there. */
#pragma once

#include "host/nic/context.h"

struct pd {
    struct context *context;
    uint32_t users; /* Regions and QPs. */
};

/* The engine holds a region only until it next answers a call: see engine_sync(). */
struct mr {
    struct pd *pd;
    uint32_t key; /* Both lkey and rkey. */
    uint32_t access;
    uint64_t iova, size;
    uint64_t address;                /* Of its first byte, in the tenant. */
    struct segment *_Atomic segment; /* NULL: all of it is staged. */
    struct list segment_link;
};

int memory_share(const struct command *command);
int memory_unshare(const struct command *command);
int pd_alloc(const struct command *command);
int pd_dealloc(const struct command *command);
int mr_register(const struct command *command);
int mr_attach(const struct command *command);
int mr_deregister(const struct command *command);

/* The region that `range`'s key opens to `access` over all of its bytes, or NULL. */
const struct mr *mr_check(const struct pd *pd, const struct ibv_sge *range, uint32_t access);

/* The part of a region that lies in a segment: its size, and at `*offset` into the region. */
uint64_t mr_overlap(const struct mr *mr, const struct segment *segment, uint64_t *offset);
