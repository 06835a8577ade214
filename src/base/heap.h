/* An intrusive pairing heap, least key first. It never allocates. Zeroed memory is a valid start.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct heap_node {
    uint64_t key; /* Compared modulo 2^64, so keys in one heap stay within 2^63 of each other. */
    struct heap_node *child, *sibling;
    struct heap_node *previous; /* The left sibling, else the parent; the root's is itself. */
};

struct heap {
    struct heap_node *least;
};

static inline bool heap_key_before(uint64_t a, uint64_t b)
{
    return (int64_t)(a - b) < 0;
}

static inline bool heap_holds(const struct heap_node *node)
{
    return node->previous;
}

void heap_insert(struct heap *heap, struct heap_node *node);

/* Harmless on a node that is in no heap. */
void heap_remove(struct heap *heap, struct heap_node *node);
