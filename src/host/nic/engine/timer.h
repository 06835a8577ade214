/*
 * One-shot timers, kept in a heap. The owner of the heap fires them. Only the engine's thread sets
 * and cancels the engine's timers, and they fire on that thread between turns.
 */
#pragma once

#include "base/clock.h"
#include "base/heap.h"

struct timer {
    struct heap_node node; /* The key is the deadline. */
    void (*fire)(struct timer *timer);
};

static inline bool timer_is_set(const struct timer *timer)
{
    return heap_holds(&timer->node);
}

static inline void timer_cancel(struct heap *timers, struct timer *timer)
{
    heap_remove(timers, &timer->node);
}

static inline void timer_set(struct heap *timers, struct timer *timer, uint64_t deadline_ns)
{
    timer_cancel(timers, timer);
    timer->node.key = deadline_ns;
    heap_insert(timers, &timer->node);
}

static inline uint64_t timer_next_deadline_ns(const struct heap *timers)
{
    return timers->least ? timers->least->key : NEVER;
}
