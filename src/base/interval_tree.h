/*
 * An intrusive set of half-open intervals, which may overlap. It is a treap, ordered by start, in
 * which each node knows the greatest end below it. It never allocates, and takes no lock.
 */
#pragma once

#include <stdint.h>

struct interval {
    uint64_t start, end;   /* Neither may change while the interval is in a tree. */
    uint64_t greatest_end; /* Of this node and all nodes below it. */
    struct interval *left, *right;
};

/* Zeroed memory is an empty tree. */
struct interval_tree {
    struct interval *root;
};

void interval_tree_add(struct interval_tree *tree, struct interval *interval);
void interval_tree_remove(struct interval_tree *tree, struct interval *interval);

/* The first interval that overlaps [start, end) and comes after `previous`, which may be NULL. */
struct interval *interval_tree_next(const struct interval_tree *tree, uint64_t start, uint64_t end,
                                    const struct interval *previous);
