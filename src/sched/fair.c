#include "sched/fair.h"

#include "base/util.h"

/* Virtual time keeps this many fractions of a nanosecond, so that heavy nodes still advance. */
#define PRECISION 1024
/* No charge puts a node this far ahead. One that seems to be has slept while the time wrapped. */
#define LONGEST_LEAD (100 * SECOND * PRECISION)
/* Further ahead than any turn puts a sibling. */
#define OUT_OF_TURN_LEAD_NS (100 * MICROSECOND)

static uint64_t virtual_time(const struct fair_node *node, uint64_t cost_ns)
{
    /* Most nodes weigh 1, and this runs twice for each level of each turn. */
    return node->weight == 1 ? cost_ns * PRECISION : cost_ns * PRECISION / node->weight;
}

void fair_init(struct fair_node *node, struct fair_node *parent, uint32_t weight)
{
    *node = (struct fair_node){.parent = parent, .weight = weight};
    node->place.key = -2 * LONGEST_LEAD;
}

void fair_wake(struct fair_node *leaf)
{
    for (struct fair_node *node = leaf; node->parent && !heap_holds(&node->place);
         node = node->parent) {
        uint64_t earliest = node->parent->present - virtual_time(node, FAIR_WAKE_CREDIT_NS);

        if (node->place.key - earliest > LONGEST_LEAD)
            node->place.key = earliest;
        heap_insert(&node->parent->backlogged, &node->place);
    }
}

void fair_sleep(struct fair_node *leaf)
{
    for (struct fair_node *node = leaf; node->parent && !fair_has_work(node); node = node->parent)
        heap_remove(&node->parent->backlogged, &node->place);
}

void fair_charge(struct fair_node *leaf, uint64_t cost_ns)
{
    for (struct fair_node *node = leaf; node->parent; node = node->parent) {
        struct heap *siblings = &node->parent->backlogged;

        node->place.key += virtual_time(node, cost_ns);
        /* A larger key can be out of order only with the nodes below it. */
        if (heap_holds(&node->place) && node->place.child) {
            heap_remove(siblings, &node->place);
            heap_insert(siblings, &node->place);
        }
    }
}

void fair_charge_out_of_turn(struct fair_node *leaf, uint64_t cost_ns)
{
    for (struct fair_node *node = leaf; node->parent; node = node->parent) {
        uint64_t latest = node->parent->present + (OUT_OF_TURN_LEAD_NS + cost_ns) * PRECISION;
        bool is_queued = heap_holds(&node->place);

        heap_remove(&node->parent->backlogged, &node->place);
        node->place.key += virtual_time(node, cost_ns);
        if (heap_key_before(latest, node->place.key))
            node->place.key = latest;
        if (is_queued)
            heap_insert(&node->parent->backlogged, &node->place);
    }
}

struct fair_node *fair_next(struct fair_node *root)
{
    struct fair_node *node = root;

    while (fair_has_work(node)) {
        struct heap_node *least = node->backlogged.least;

        if (heap_key_before(node->present, least->key))
            node->present = least->key;
        node = container_of(least, struct fair_node, place);
    }
    return node == root ? NULL : node;
}
