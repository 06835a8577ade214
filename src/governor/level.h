/*
 * Water-filling, or weighted max-min fairness. It divides a total so that each party gets its
 * weight times one common level, except that a party whose own bound forbids that gets its bound.
 * For example, 10 divided among three parties of weight 1, the first with a ceiling of 2, is 2, 4
 * and 4.
 *
 * Each pass fixes more parties at their bounds and recomputes the level for the others. The module
 * stores no list of parties, so the caller offers every party again in each pass:
 *
 *   for (level_start(&level, bounds, total); level_refine(&level);)
 *       for (each party)
 *           level_offer(&level, weight, bound);
 */
#pragma once

#include <stdbool.h>

enum level_bounds {
    LEVEL_FLOORS,
    LEVEL_CEILINGS,
};

struct level {
    enum level_bounds bounds;
    double total, height;
    /* Sums over the current pass: the weights of unbounded parties, and the others' bounds. */
    double free_weight, bound_sum;
    int passes, bound_count, previous_bound_count;
};

static inline void level_start(struct level *level, enum level_bounds bounds, double total)
{
    *level = (struct level){.bounds = bounds, .total = total, .previous_bound_count = -1};
}

static inline bool level_hits_bound(const struct level *level, double weight, double bound)
{
    return level->bounds == LEVEL_FLOORS ? weight * level->height < bound
                                         : weight * level->height > bound;
}

/* The party's part, once the passes are over. */
static inline double level_part(const struct level *level, double weight, double bound)
{
    return level_hits_bound(level, weight, bound) ? bound : weight * level->height;
}

static inline void level_offer(struct level *level, double weight, double bound)
{
    if (level->passes > 1 && level_hits_bound(level, weight, bound)) {
        level->bound_sum += bound;
        level->bound_count++;
    } else {
        level->free_weight += weight;
    }
}

/*
 * Returns whether another pass is needed. If the passes end with every party at its bound,
 * `free_weight` is zero and `bound_sum` is the sum of the bounds.
 */
static inline bool level_refine(struct level *level)
{
    if (level->passes++ == 0)
        return true;
    if (!level->free_weight || level->bound_count <= level->previous_bound_count)
        return false;
    level->height = (level->total - level->bound_sum) / level->free_weight;
    level->previous_bound_count = level->bound_count;
    level->free_weight = level->bound_sum = level->bound_count = 0;
    return true;
}
