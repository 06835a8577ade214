#include "sched/fair.h"

#include "base/util.h"

/* Units of virtual time per nanosecond. Without them, a node of large weight would not advance. */
#define PRECISION 1024
/*
 * No charge puts a node this far ahead of its siblings. A node that appears to be is really behind
 * them, since the difference is unsigned.
 */
#define MAX_LEAD (100 * SECOND * PRECISION)
/* How far service out of turn can put a node ahead. It is more than any ordinary turn costs. */
#define OUT_OF_TURN_LEAD_NS (100 * MICROSECOND)
/* With fewer backlogged children than this, the heap is as fast as the FIFO. */
#define FIFO_MIN_CHILDREN 32

static uint64_t virtual_time(const struct fair_node *node, uint64_t cost_ns)
{
    /* Avoid the division: most nodes have weight 1, and this runs twice per level in each turn. */
    return node->weight == 1 ? cost_ns * PRECISION : cost_ns * PRECISION / node->weight;
}

void fair_init(struct fair_node *node, struct fair_node *parent, uint32_t weight)
{
    *node = (struct fair_node){.parent = parent, .weight = weight};
    node->heap_node.key = -2 * MAX_LEAD;
    list_init(&node->link);
    list_init(&node->round);
}

static bool is_queued(const struct fair_node *node)
{
    return heap_holds(&node->heap_node) || list_is_linked(&node->link);
}

static void unlink_child(struct fair_node *node)
{
    heap_remove(&node->parent->heap, &node->heap_node);
    list_remove(&node->link);
}

/*
 * Repositions a node whose virtual time has advanced by `step`. If that is within one step of the
 * FIFO's last node, as is usual among many equal siblings, the node is appended with no search.
 */
static void requeue(struct fair_node *node, uint64_t step)
{
    struct fair_node *parent = node->parent;

    unlink_child(node);
    if (parent->backlogged >= FIFO_MIN_CHILDREN &&
        (list_is_empty(&parent->round) ||
         node->heap_node.key + step -
                 container_of(parent->round.previous, struct fair_node, link)->heap_node.key <=
             2 * step))
        list_append(&parent->round, &node->link);
    else
        heap_insert(&parent->heap, &node->heap_node);
}

void fair_wake(struct fair_node *leaf)
{
    for (struct fair_node *node = leaf; node->parent && !is_queued(node); node = node->parent) {
        uint64_t earliest = node->parent->present - virtual_time(node, FAIR_WAKE_CREDIT_NS);

        /* Keep any debt, but limit the credit from having been idle. */
        if (node->heap_node.key - earliest > MAX_LEAD)
            node->heap_node.key = earliest;
        heap_insert(&node->parent->heap, &node->heap_node);
        node->parent->backlogged++;
    }
}

void fair_sleep(struct fair_node *leaf)
{
    for (struct fair_node *node = leaf; node->parent && !fair_has_work(node) && is_queued(node);
         node = node->parent) {
        unlink_child(node);
        node->parent->backlogged--;
    }
}

void fair_charge(struct fair_node *leaf, uint64_t cost_ns)
{
    for (struct fair_node *node = leaf; node->parent; node = node->parent) {
        uint64_t step = virtual_time(node, cost_ns);

        node->heap_node.key += step;
        if (node->parent->backlogged > 1 && is_queued(node))
            requeue(node, step);
    }
}

void fair_charge_out_of_turn(struct fair_node *leaf, uint64_t cost_ns)
{
    for (struct fair_node *node = leaf; node->parent; node = node->parent) {
        uint64_t latest = node->parent->present + (OUT_OF_TURN_LEAD_NS + cost_ns) * PRECISION;

        node->heap_node.key += virtual_time(node, cost_ns);
        if (heap_key_before(latest, node->heap_node.key))
            node->heap_node.key = latest;
        if (is_queued(node))
            requeue(node, 0);
    }
}

static struct fair_node *first_child(const struct fair_node *node)
{
    struct heap_node *least = node->heap.least;

    if (list_is_empty(&node->round))
        return container_of(least, struct fair_node, heap_node);

    struct fair_node *first = list_first(&node->round, struct fair_node, link);
    return least && heap_key_before(least->key, first->heap_node.key)
               ? container_of(least, struct fair_node, heap_node)
               : first;
}

struct fair_node *fair_next(struct fair_node *root)
{
    struct fair_node *node = root;

    while (fair_has_work(node)) {
        struct fair_node *first = first_child(node);

        if (heap_key_before(node->present, first->heap_node.key))
            node->present = first->heap_node.key;
        node = first;
    }
    return node == root ? NULL : node;
}
