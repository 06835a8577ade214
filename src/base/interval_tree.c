#include "base/interval_tree.h"

#include <stdbool.h>

#include "base/util.h"

/* A treap needs a random priority for each node. A hash of the node's address serves. */
static uint64_t priority_of(const struct interval *node)
{
    uint64_t mixed = (uintptr_t)node * UINT64_C(0x9e3779b97f4a7c15);

    return (mixed ^ mixed >> 32) * UINT64_C(0xbf58476d1ce4e5b9);
}

static bool is_before(const struct interval *a, const struct interval *b)
{
    return a->start != b->start ? a->start < b->start : (uintptr_t)a < (uintptr_t)b;
}

/* Recomputes `greatest_end` after the node's children have changed. */
static struct interval *refresh(struct interval *node)
{
    node->greatest_end = max_u64(node->end, max_u64(node->left ? node->left->greatest_end : 0,
                                                    node->right ? node->right->greatest_end : 0));
    return node;
}

// NOLINTBEGIN(misc-no-recursion): the expected depth is logarithmic.

/* Joins two trees. Every node of `low` must come before every node of `high`. */
static struct interval *join(struct interval *low, struct interval *high)
{
    if (!low || !high)
        return low ? low : high;
    if (priority_of(low) > priority_of(high)) {
        low->right = join(low->right, high);
        return refresh(low);
    }
    high->left = join(low, high->left);
    return refresh(high);
}

/* Divides a tree into the nodes before `pivot` and those after it, and leaves the pivot out. */
static void split(struct interval *node, const struct interval *pivot, struct interval **low,
                  struct interval **high)
{
    if (!node || node == pivot) {
        *low = node ? node->left : NULL;
        *high = node ? node->right : NULL;
    } else if (is_before(node, pivot)) {
        split(node->right, pivot, &node->right, high);
        *low = refresh(node);
    } else {
        split(node->left, pivot, low, &node->left);
        *high = refresh(node);
    }
}

static struct interval *search(struct interval *node, uint64_t start, uint64_t end,
                               const struct interval *previous)
{
    if (!node || node->greatest_end <= start)
        return NULL;
    if (previous && !is_before(previous, node))
        return search(node->right, start, end, previous);

    struct interval *found = search(node->left, start, end, previous);
    if (found || node->start >= end)
        return found;
    return node->end > start ? node : search(node->right, start, end, NULL);
}

// NOLINTEND(misc-no-recursion)

void interval_tree_add(struct interval_tree *tree, struct interval *interval)
{
    struct interval *low, *high;

    interval->left = interval->right = NULL;
    split(tree->root, interval, &low, &high);
    tree->root = join(join(low, refresh(interval)), high);
}

void interval_tree_remove(struct interval_tree *tree, struct interval *interval)
{
    struct interval *low, *high;

    split(tree->root, interval, &low, &high);
    tree->root = join(low, high);
}

struct interval *interval_tree_next(const struct interval_tree *tree, uint64_t start, uint64_t end,
                                    const struct interval *previous)
{
    return start < end ? search(tree->root, start, end, previous) : NULL;
}
