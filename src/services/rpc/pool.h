/*
 * The buffers that an endpoint lends: a buddy allocator over chunks that lie side by side, so that
 * one comparison tells whether the device can read an address. Any thread may use it.
 */
#pragma once

#include "base/list.h"
#include "base/spinlock.h"

#define POOL_BLOCK_BYTES 256
#define POOL_ORDERS 16
#define POOL_CHUNK_BYTES ((size_t)POOL_BLOCK_BYTES << (POOL_ORDERS - 1))

/* Counts for the first block of a buffer, or of a free run, and is zero for the others. */
struct pool_block {
    uint32_t holders : 26;
    uint32_t order : 5;
    uint32_t is_first : 1;
};

struct pool {
    /* Maps POOL_CHUNK_BYTES at `address`, and returns whether it could. */
    bool (*provide)(struct pool *pool, size_t index, void *address, uint32_t *key);
    uint8_t *bytes;
    size_t capacity;
    uint32_t *keys; /* By chunk. */
    struct pool_block *blocks;

    struct spinlock lock;
    _Atomic size_t provided, used;
    struct list free_runs[POOL_ORDERS]; /* The links lie in the runs. */
};

/* On zeroed memory. Returns 0 or -ENOMEM; call pool_destroy() either way. */
int pool_init(struct pool *pool, size_t capacity);
void pool_destroy(struct pool *pool);

/* Returns a buffer with one holder, or NULL. */
void *pool_alloc(struct pool *pool, size_t size);

/* Adds a holder to the buffer that has all these bytes, and returns it; NULL if none has. */
void *pool_hold(struct pool *pool, const void *bytes, size_t size);

/* It takes NULL. */
void pool_release(struct pool *pool, void *buffer);

/* Whether the device can read these bytes in place, and by which key. */
static inline bool pool_find_key(const struct pool *pool, const void *bytes, size_t size,
                                 uint32_t *key)
{
    size_t offset = (uintptr_t)bytes - (uintptr_t)pool->bytes;

    if (offset >= pool->provided || !range_fits(offset % POOL_CHUNK_BYTES, size, POOL_CHUNK_BYTES))
        return false;
    *key = pool->keys[offset / POOL_CHUNK_BYTES];
    return true;
}
