/*
 * The fair queue: start-time fair queueing (Goyal, Vin and Cheng) over a tree of any depth. Each
 * inner node divides its service among its backlogged children by weight.
 *
 * Every node has a virtual time, which advances by cost / weight when the node is charged.
 * fair_next() descends from the root, and at each level takes the backlogged child with the least
 * virtual time. For example, A has weight 3, B has weight 1, and each turn costs 30 us. A turn
 * advances A by 10 and B by 30, so A gets three turns for each of B's. A cost is charged after the
 * service, so it need not be known in advance.
 *
 * There are no priorities. A node that wakes may start up to FAIR_WAKE_CREDIT_NS behind its
 * siblings, so a node that uses less than its share is served first. Pretending to be idle gains at
 * most that credit.
 *
 * The caller owns the nodes and serialises access to a tree. Nothing here allocates.
 */
#pragma once

#include "base/clock.h"
#include "base/heap.h"
#include "base/list.h"

/* The most service that a node can save up while it is idle. */
#define FAIR_WAKE_CREDIT_NS (10 * MICROSECOND)

struct fair_node {
    /*
     * A backlogged node is in its parent's `heap`, by `heap_node`, or in its parent's `round`, by
     * `link`. In both cases `heap_node.key` is its virtual time, which may wrap.
     */
    struct heap_node heap_node;
    struct list link;
    struct fair_node *parent; /* NULL at the root. */
    uint32_t weight;          /* At least 1. It may be changed at any time. */
    uint32_t backlogged;      /* The number of children that have work. */
    struct heap heap;
    /*
     * With many children, those that advance in step are kept in this FIFO and not in the heap. The
     * FIFO is sorted only to within one turn, and takes constant time.
     */
    struct list round;
    uint64_t present; /* The latest virtual time at which a child was chosen. */
};

void fair_init(struct fair_node *node, struct fair_node *parent, uint32_t weight);

/* Marks a leaf as having work, or as having none. Both calls are idempotent. */
void fair_wake(struct fair_node *leaf);
void fair_sleep(struct fair_node *leaf);

/* Charges a leaf and its ancestors for service, whether or not the leaf is still backlogged. */
void fair_charge(struct fair_node *leaf, uint64_t cost_ns);

/*
 * Like fair_charge(), for service that was given without asking fair_next(). The service counts
 * toward the node's share, but its debt is bounded, so the node does not starve afterwards.
 */
void fair_charge_out_of_turn(struct fair_node *leaf, uint64_t cost_ns);

/* Returns the leaf to serve next, or NULL if no leaf has work. `root` may be any inner node. */
struct fair_node *fair_next(struct fair_node *root);

static inline bool fair_has_work(const struct fair_node *root)
{
    return root->backlogged;
}
