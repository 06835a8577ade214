#include "services/rpc/pool.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#define TOP_ORDER (POOL_ORDERS - 1)

int pool_init(struct pool *pool, size_t capacity)
{
    pool->capacity = align_up(capacity, POOL_CHUNK_BYTES);
    for (size_t order = 0; order < POOL_ORDERS; order++)
        list_init(&pool->free_runs[order]);

    void *bytes =
        mmap(NULL, pool->capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    pool->bytes = bytes == MAP_FAILED ? NULL : bytes;
    pool->keys = calloc(pool->capacity / POOL_CHUNK_BYTES, sizeof(*pool->keys));
    pool->blocks = calloc(pool->capacity / POOL_BLOCK_BYTES, sizeof(*pool->blocks));
    return pool->bytes && pool->keys && pool->blocks ? 0 : -ENOMEM;
}

void pool_destroy(struct pool *pool)
{
    if (pool->bytes)
        munmap(pool->bytes, pool->capacity);
    free(pool->keys);
    free(pool->blocks);
}

static void *bytes_of(const struct pool *pool, size_t block)
{
    return pool->bytes + block * POOL_BLOCK_BYTES;
}

static size_t block_of(const struct pool *pool, const void *bytes)
{
    return ((const uint8_t *)bytes - pool->bytes) / POOL_BLOCK_BYTES;
}

static void add_free_run(struct pool *pool, size_t block, unsigned order)
{
    pool->blocks[block] = (struct pool_block){.order = order, .is_first = true};
    list_prepend(&pool->free_runs[order], bytes_of(pool, block));
}

static bool grow(struct pool *pool)
{
    size_t offset = pool->mapped_bytes, index = offset / POOL_CHUNK_BYTES;

    if (offset == pool->capacity ||
        !pool->map_chunk(pool, index, pool->bytes + offset, &pool->keys[index]))
        return false;
    add_free_run(pool, offset / POOL_BLOCK_BYTES, TOP_ORDER);
    pool->mapped_bytes = offset + POOL_CHUNK_BYTES;
    return true;
}

static void count_used(struct pool *pool, size_t change)
{
    atomic_store_explicit(&pool->used, pool->used + change, memory_order_relaxed);
}

void *pool_alloc(struct pool *pool, size_t size)
{
    if (size > POOL_CHUNK_BYTES)
        return NULL;

    unsigned wanted =
        __builtin_ctz(round_up_power_of_two((size + POOL_BLOCK_BYTES - 1) / POOL_BLOCK_BYTES));
    unsigned order = wanted;
    struct list *run = NULL;

    spin_lock(&pool->lock);
    while (order < TOP_ORDER && list_is_empty(&pool->free_runs[order]))
        order++;
    if (!list_is_empty(&pool->free_runs[order]) || grow(pool)) {
        run = pool->free_runs[order].next;
        list_remove(run);

        size_t block = block_of(pool, run);
        while (order-- > wanted)
            add_free_run(pool, block + ((size_t)1 << order), order);
        pool->blocks[block] = (struct pool_block){1, wanted, true};
        count_used(pool, (size_t)POOL_BLOCK_BYTES << wanted);
    }
    spin_unlock(&pool->lock);
    return run;
}

void *pool_hold(struct pool *pool, const void *bytes, size_t size)
{
    if (!pool_find_key(pool, bytes, size, &(uint32_t){0}))
        return NULL;

    size_t block = block_of(pool, bytes);
    spin_lock(&pool->lock);
    while (!pool->blocks[block].is_first)
        block &= block - 1;

    struct pool_block *first = &pool->blocks[block];
    uint8_t *buffer = bytes_of(pool, block);
    bool is_within = first->references && range_fits((const uint8_t *)bytes - buffer, size,
                                                     (size_t)POOL_BLOCK_BYTES << first->order);
    first->references += is_within;
    spin_unlock(&pool->lock);
    return is_within ? buffer : NULL;
}

static void merge(struct pool *pool, size_t block, unsigned order)
{
    for (; order < TOP_ORDER; order++) {
        size_t buddy = block ^ (size_t)1 << order;

        if (pool->blocks[buddy].references || pool->blocks[buddy].order != order)
            break;
        list_remove(bytes_of(pool, buddy));
        pool->blocks[block | buddy] = (struct pool_block){0};
        block &= buddy;
    }
    add_free_run(pool, block, order);
}

void pool_release(struct pool *pool, void *buffer)
{
    if (!buffer)
        return;

    struct pool_block *first = &pool->blocks[block_of(pool, buffer)];
    spin_lock(&pool->lock);
    if (!--first->references) {
        count_used(pool, -((size_t)POOL_BLOCK_BYTES << first->order));
        merge(pool, block_of(pool, buffer), first->order);
    }
    spin_unlock(&pool->lock);
}
