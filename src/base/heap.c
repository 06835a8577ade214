#include "base/heap.h"

#include <stddef.h>

/* Joins two trees. On a tie `first` stays on top, so that equal keys tend to leave in order. */
static struct heap_node *meld(struct heap_node *first, struct heap_node *second)
{
    if (!first || !second)
        return first ? first : second;

    bool swap = heap_key_before(second->key, first->key);
    struct heap_node *top = swap ? second : first;
    struct heap_node *below = swap ? first : second;

    below->sibling = top->child;
    if (top->child)
        top->child->previous = below;
    below->previous = top;
    top->child = below;
    return top;
}

/* Joins a list of siblings in two passes: pairs from the left, then the pairs from the right. */
static struct heap_node *meld_siblings(struct heap_node *node)
{
    struct heap_node *pairs = NULL;
    struct heap_node *tree = NULL;

    while (node) {
        struct heap_node *rest = node->sibling ? node->sibling->sibling : NULL;
        struct heap_node *pair = meld(node, node->sibling);

        pair->sibling = pairs;
        pairs = pair;
        node = rest;
    }
    while (pairs) {
        struct heap_node *rest = pairs->sibling;

        tree = meld(tree, pairs);
        pairs = rest;
    }
    return tree;
}

static void set_least(struct heap *heap, struct heap_node *node)
{
    heap->least = node;
    if (node) {
        node->previous = node;
        node->sibling = NULL;
    }
}

void heap_insert(struct heap *heap, struct heap_node *node)
{
    node->child = NULL;
    set_least(heap, meld(heap->least, node));
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
    if (!heap_holds(node))
        return;

    struct heap_node *rest = NULL;
    if (node != heap->least) {
        if (node->previous->child == node)
            node->previous->child = node->sibling;
        else
            node->previous->sibling = node->sibling;
        if (node->sibling)
            node->sibling->previous = node->previous;
        rest = heap->least;
    }
    set_least(heap, meld(rest, meld_siblings(node->child)));
    node->previous = NULL;
}
