/*
 * An intrusive pairing heap, with the least key on top. It never allocates and takes no lock.
 * Zeroed memory is an empty heap, or a node that is in no heap.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct heap_node {
    uint64_t key; /* Compared modulo 2^64, so keys in one heap stay within 2^63 of each other. */
    struct heap_node *child, *sibling;
    /*
     * The left sibling, or else the parent. The root points to itself, and a node in no heap has
     * NULL.
     */
    struct heap_node *previous;
};

struct heap {
    struct heap_node *least;
};

static inline bool heap_key_before(uint64_t a, uint64_t b)
{
    return (int64_t)(a - b) < 0;
}

/* Whether the node is in a heap. */
static inline bool heap_holds(const struct heap_node *node)
{
    return node->previous;
}

void heap_insert(struct heap *heap, struct heap_node *node);

/* Does nothing if the node is in no heap. */
void heap_remove(struct heap *heap, struct heap_node *node);
