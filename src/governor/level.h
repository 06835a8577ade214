/*
 * Water-filling: divides a total so that each party gets its weight times one common level, except
 * where that would take it past a bound of its own. The caller offers every party, in as many
 * passes as it takes:
 *
 *     for (level_start(&level, bounds, total); level_refine(&level);)
 *         for (each party)
 *             level_offer(&level, weight, bound);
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
    /* Of this pass. */
    double free_weight, bound_sum;
    int passes, bound_count, former_bound_count;
};

static inline void level_start(struct level *level, enum level_bounds bounds, double total)
{
    *level = (struct level){.bounds = bounds, .total = total, .former_bound_count = -1};
}

static inline bool level_is_past(const struct level *level, double weight, double bound)
{
    return level->bounds == LEVEL_FLOORS ? weight * level->height < bound
                                         : weight * level->height > bound;
}

/* The party's part, once the passes are over. */
static inline double level_part(const struct level *level, double weight, double bound)
{
    return level_is_past(level, weight, bound) ? bound : weight * level->height;
}

static inline void level_offer(struct level *level, double weight, double bound)
{
    if (level->passes > 1 && level_is_past(level, weight, bound)) {
        level->bound_sum += bound;
        level->bound_count++;
    } else {
        level->free_weight += weight;
    }
}

/* Whether another pass is needed. If every party has met its bound, `bound_sum` is their sum. */
static inline bool level_refine(struct level *level)
{
    if (level->passes++ == 0)
        return true;
    if (!level->free_weight || level->bound_count <= level->former_bound_count)
        return false;
    level->height = (level->total - level->bound_sum) / level->free_weight;
    level->former_bound_count = level->bound_count;
    level->free_weight = level->bound_sum = level->bound_count = 0;
    return true;
}
