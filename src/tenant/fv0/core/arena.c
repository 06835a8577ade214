#include "tenant/fv0/core/arena.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ipc/shared_memory.h"
#include "tenant/fv0/core/context.h"

#define FIRST_SEGMENT_SIZE (64 * KIB)
#define MAX_SEGMENT_SIZE (16 * MIB)
#define LARGE_QUEUE_SIZE MIB

struct arena_segment {
    struct list link;
    uint8_t *start;
    uint64_t size, used;
    uint32_t handle;
};

/* A free block stores its link in its own memory. */
struct free_block {
    struct free_block *next;
    struct location location;
};

struct arena_bin {
    struct arena_bin *next;
    uint64_t size;
    struct free_block *blocks;
};

void arena_init(struct arena *arena)
{
    *arena = (struct arena){0};
    list_init(&arena->segments);
}

static void unmap_segment(struct arena_segment *segment)
{
    list_remove(&segment->link);
    munmap(segment->start, segment->size);
    free(segment);
}

static int add_segment(struct soft_context *context, uint64_t size, struct arena_segment **added)
{
    struct arena_segment *segment = calloc(1, sizeof(*segment));
    void *start;

    if (!segment)
        return -ENOMEM;
    segment->size = align_up(size, getpagesize());

    int fd = shared_memory_allocate(segment->size, &start);
    if (fd < 0) {
        free(segment);
        return fd;
    }
    segment->start = start;
    list_append(&context->arena.segments, &segment->link);

    struct share_request range = {.size = segment->size};
    int error = context_map_segment(context, fd, &range, &segment->handle);
    close(fd);
    if (error)
        unmap_segment(segment);
    else
        *added = segment;
    return error;
}

static struct arena_bin *get_bin(struct arena *arena, uint64_t size)
{
    struct arena_bin *bin = arena->bins;

    while (bin && bin->size != size)
        bin = bin->next;
    if (!bin && (bin = malloc(sizeof(*bin)))) {
        *bin = (struct arena_bin){.next = arena->bins, .size = size};
        arena->bins = bin;
    }
    return bin;
}

static void carve(struct arena_segment *segment, struct arena_block *block)
{
    block->start = segment->start + segment->used;
    block->location = (struct location){.segment = segment->handle, .offset = segment->used};
    segment->used += block->size;
}

int arena_allocate(struct soft_context *context, uint64_t size, struct arena_block *block)
{
    struct arena *arena = &context->arena;
    int error = 0;

    *block = (struct arena_block){.size = align_up(size, CACHE_LINE)};
    if (block->size >= LARGE_QUEUE_SIZE) {
        error = add_segment(context, block->size, &block->own_segment);
        if (!error)
            carve(block->own_segment, block);
        return error;
    }

    struct arena_bin *bin = get_bin(arena, block->size);
    if (!bin)
        return -ENOMEM;
    if (bin->blocks) {
        block->start = bin->blocks;
        block->location = bin->blocks->location;
        bin->blocks = bin->blocks->next;
        memset(block->start, 0, block->size);
        return 0;
    }
    if (!arena->open || !range_fits(arena->open->used, block->size, arena->open->size)) {
        uint64_t grown =
            arena->open ? min_u64(2 * arena->open->size, MAX_SEGMENT_SIZE) : FIRST_SEGMENT_SIZE;

        error = add_segment(context, max_u64(grown, block->size), &arena->open);
    }
    if (!error)
        carve(arena->open, block);
    return error;
}

void arena_free(struct soft_context *context, const struct arena_block *block)
{
    if (block->own_segment) {
        context_destroy_object(context, REQUEST_UNSHARE, block->own_segment->handle);
        unmap_segment(block->own_segment);
        return;
    }

    struct arena_bin *bin = get_bin(&context->arena, block->size);
    struct free_block *freed = block->start;
    *freed = (struct free_block){.next = bin->blocks, .location = block->location};
    bin->blocks = freed;
}

void arena_destroy(struct arena *arena)
{
    list_for_each (segment, &arena->segments, struct arena_segment, link)
        unmap_segment(segment);
    while (arena->bins) {
        struct arena_bin *bin = arena->bins;

        arena->bins = bin->next;
        free(bin);
    }
}

void arena_after_fork(struct arena *arena)
{
    list_for_each (segment, &arena->segments, struct arena_segment, link)
        shared_memory_disown(segment->start, segment->size);
    for (struct arena_bin *bin = arena->bins; bin; bin = bin->next)
        bin->blocks = NULL;
}
