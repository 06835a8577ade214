/*
 * Allocates a context's queues in segments, which are memfds that the daemon maps too.
 *
 * A mapping for each queue would exceed vm.max_map_count, so small queues are carved from a few
 * segments of growing size. A sealed memfd cannot release pages, so a freed block is kept for the
 * next queue of the same size. A large queue gets a segment of its own.
 *
 * Any thread may call these functions, while it holds process_lock().
 */
#pragma once

#include "abi/protocol.h"
#include "base/list.h"

struct soft_context;

struct arena {
    struct list segments;
    struct arena_segment *open; /* The segment from which new blocks are carved. */
    struct arena_bin *bins;     /* A free list for each block size. */
};

struct arena_block {
    void *start;
    struct location location; /* How the daemon finds the block: a segment and an offset. */
    uint64_t size;
    struct arena_segment *own_segment; /* Only for a large queue. */
};

void arena_init(struct arena *arena);

/* The memory is zeroed. Returns 0 or a negative errno. */
int arena_allocate(struct soft_context *context, uint64_t size, struct arena_block *block);
void arena_free(struct soft_context *context, const struct arena_block *block);

/* Unmaps every segment without telling the daemon. For a context that is closing. */
void arena_destroy(struct arena *arena);
/* In the child of a fork: replaces the parent's segments by private memory. */
void arena_after_fork(struct arena *arena);
