/*
 * The fair queue: start-time fair queueing (Goyal, Vin and Cheng) over a tree of any depth. Each
 * inner node divides its service among its backlogged children by weight.
 *
 * There are no priorities. A node that wakes may start a little in the past, so one that uses less
 * than its share goes first, and posing as such a node gains one bounded burst.
 */
#pragma once

#include "base/clock.h"
#include "base/heap.h"
#include "base/list.h"

/* The most service that a node can save up by sleeping. */
#define FAIR_WAKE_CREDIT_NS (10 * MICROSECOND)

struct fair_node {
    /* While backlogged it is in its parent's heap or round. The key is virtual time. */
    struct heap_node place;
    struct list link;
    struct fair_node *parent; /* NULL at the root. */
    uint32_t weight;          /* At least 1. It may be changed at any time. */
    uint32_t backlogged;      /* Children. */
    struct heap heap;
    struct list
        round; /* Of a crowd of children, those that are in step, in order to within a turn. */
    uint64_t present; /* The children's present virtual time. */
};

void fair_init(struct fair_node *node, struct fair_node *parent, uint32_t weight);

/* Says that a leaf has work, or has none. Saying so twice is harmless. */
void fair_wake(struct fair_node *leaf);
void fair_sleep(struct fair_node *leaf);

/* Bills a leaf and its ancestors, whether it is still backlogged or not. */
void fair_charge(struct fair_node *leaf, uint64_t cost_ns);

/*
 * The same for service that was given out of turn. That counts toward a node's share, but runs up
 * no debt: when it ends, the node does not starve.
 */
void fair_charge_out_of_turn(struct fair_node *leaf, uint64_t cost_ns);

/* The leaf to serve now, or NULL if none has work. Any inner node can stand as the root. */
struct fair_node *fair_next(struct fair_node *root);

static inline bool fair_has_work(const struct fair_node *root)
{
    return root->backlogged;
}
