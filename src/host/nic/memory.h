/* Protection domains and memory regions: what a key opens, and how the engine gets there. */
#pragma once

#include "host/nic/context.h"

struct pd {
    struct context *context;
    uint32_t users; /* Regions and QPs. */
};

/* The engine holds a region only within a turn, so engine_sync() is enough before a change. */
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

/* A key is a region's handle, between 12 bits that change with each registration. */
#define KEY_HANDLE_SHIFT 8

/* The region that `key` opens to `access` over all of `range`'s bytes, or NULL. */
static inline const struct mr *mr_check(const struct pd *pd, const struct ibv_sge *range,
                                        uint32_t access)
{
    const struct context *context = pd->context;
    uint32_t handle = ((range->lkey ^ context->key_mask) >> KEY_HANDLE_SHIFT) % LIMIT_MRS;
    const struct mr *mr = table_get(&context->mrs, handle);

    if (unlikely(!mr || mr->key != range->lkey || mr->pd != pd || (access & ~mr->access) ||
                 !range_fits(range->addr - mr->iova, range->length, mr->size)))
        return NULL;
    return mr;
}

/*
 * Checks `range` whole, and finds the bytes from `offset` on that are all reached in the same way.
 * `span->size` comes in as the most that is wanted. Returns false if the range is refused.
 */
static inline bool memory_resolve(const struct pd *pd, const struct ibv_sge *range, uint32_t offset,
                                  uint32_t access, struct span *span)
{
    const struct mr *mr = mr_check(pd, range, access);

    if (!mr)
        return false;

    const struct segment *segment = atomic_load_explicit(&mr->segment, memory_order_acquire);
    span->context = pd->context;
    span->address = mr->address + (range->addr - mr->iova) + offset;
    span->size = min_u64(span->size, range->length - offset);
    span->direct = NULL;
    if (likely(segment)) {
        uint64_t into_segment = span->address - segment->address;

        if (likely(into_segment < segment->size)) {
            span->direct = segment->base + into_segment;
            span->size = min_u64(span->size, segment->size - into_segment);
        } else if (span->address < segment->address) {
            span->size = min_u64(span->size, segment->address - span->address);
        }
    }
    return true;
}

/* The same, at `offset` into a scatter list. The offset must be less than the list's size. */
static inline bool memory_resolve_list(const struct pd *pd, const struct ibv_sge *sges,
                                       uint32_t offset, uint32_t access, struct span *span)
{
    for (; offset >= sges->length; sges++)
        offset -= sges->length;
    return memory_resolve(pd, sges, offset, access, span);
}

/* The part of a region that the engine has mapped, once its key has been checked. Good for a turn.
 */
struct window {
    uint8_t *base;
    uint64_t iova, size;
};

/* The window of the region that `range` is in. It is empty if the range is refused. */
struct window memory_open_window(const struct pd *pd, const struct ibv_sge *range, uint32_t access);

/* NULL unless all the bytes are in the window. */
static inline uint8_t *window_find(const struct window *window, uint64_t iova, uint32_t size)
{
    uint64_t offset = iova - window->iova;

    return range_fits(offset, size, window->size) ? window->base + offset : NULL;
}

/* Copies a scatter list out of a ring, and returns its size. */
static inline uint64_t sges_load(struct ibv_sge *sges, const struct ibv_sge *shared, uint32_t count)
{
    uint64_t size = 0;

    for (uint32_t i = 0; i < count; i++) {
        copy_once(&sges[i], &shared[i], sizeof(*sges));
        size += sges[i].length;
    }
    return size;
}
