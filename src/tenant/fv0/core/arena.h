/*
 * Where a context's queues lie. A mapping for each would meet vm.max_map_count, so small queues
 * share a few growing segments. A sealed segment cannot give pages back, so their memory is kept
 * for the next queue of the same size. Hold process_lock() throughout.
 */
#pragma once

#include "abi/protocol.h"
#include "base/list.h"

struct soft_context;

struct arena {
    struct list segments;
    struct arena_segment *open; /* The one that is being cut up. */
    struct arena_bin *bins;
};

struct arena_block {
    void *start;
    struct location location;
    uint64_t size;
    struct arena_segment *own_segment; /* Only for a large queue. */
};

void arena_init(struct arena *arena);

/* The memory is zeroed. Returns 0 or a negative errno. */
int arena_allocate(struct soft_context *context, uint64_t size, struct arena_block *block);
void arena_free(struct soft_context *context, const struct arena_block *block);

/* The daemon is not told. */
void arena_destroy(struct arena *arena);
void arena_after_fork(struct arena *arena);
