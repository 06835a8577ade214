/*
 * An endpoint's registered buffers: a buddy allocator with reference counts. Its chunks are mapped
 * on demand into one reserved range, so a single comparison tells whether an address is registered.
 *
 * Any thread may call these functions. `lock` protects the blocks and the free lists.
 * pool_find_key() takes no lock: a chunk's key is stored before the atomic `mapped_bytes` covers
 * the chunk.
 */
#pragma once

#include "base/list.h"
#include "base/spinlock.h"

#define POOL_BLOCK_BYTES 256
#define POOL_ORDERS 16
#define POOL_CHUNK_BYTES ((size_t)POOL_BLOCK_BYTES << (POOL_ORDERS - 1))

/* Describes the first block of a buffer or of a free run. It is zero for all other blocks. */
struct pool_block {
    uint32_t references : 26;
    uint32_t order : 5;
    uint32_t is_first : 1;
};

struct pool {
    /* Maps and registers POOL_CHUNK_BYTES at `address`. Returns whether it succeeded. */
    bool (*map_chunk)(struct pool *pool, size_t index, void *address, uint32_t *key);
    uint8_t *bytes;
    size_t capacity;
    uint32_t *keys; /* The lkey of each chunk. */
    struct pool_block *blocks;

    struct spinlock lock;
    _Atomic size_t mapped_bytes, used;
    struct list free_runs[POOL_ORDERS]; /* The links are stored in the free runs themselves. */
};

/* `pool` must be zeroed. Returns 0 or -ENOMEM; call pool_destroy() either way. */
int pool_init(struct pool *pool, size_t capacity);
void pool_destroy(struct pool *pool);

/* Returns a buffer with one reference, or NULL. */
void *pool_alloc(struct pool *pool, size_t size);

/*
 * Adds a reference to the buffer that contains all these bytes, and returns it; NULL if none does.
 */
void *pool_hold(struct pool *pool, const void *bytes, size_t size);

/* Drops a reference. Accepts NULL. */
void pool_release(struct pool *pool, void *buffer);

/* Returns whether the bytes lie within one registered chunk, and if so sets `*key` to its lkey. */
static inline bool pool_find_key(const struct pool *pool, const void *bytes, size_t size,
                                 uint32_t *key)
{
    size_t offset = (uintptr_t)bytes - (uintptr_t)pool->bytes;

    if (offset >= pool->mapped_bytes ||
        !range_fits(offset % POOL_CHUNK_BYTES, size, POOL_CHUNK_BYTES))
        return false;
    *key = pool->keys[offset / POOL_CHUNK_BYTES];
    return true;
}
