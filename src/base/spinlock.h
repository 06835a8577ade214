/*
 * A lock for the data path: one atomic exchange to take, and a plain store to release. A waiter
 * yields, because the holder is often descheduled when pollers outnumber cores. Zeroed memory is
 * unlocked.
 */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/util.h"

struct spinlock {
    atomic_bool held;
};

static inline bool spin_try_lock(struct spinlock *lock)
{
    return !atomic_exchange_explicit(&lock->held, true, memory_order_acquire);
}

static inline void spin_lock(struct spinlock *lock)
{
    while (unlikely(!spin_try_lock(lock)))
        sched_yield();
}

static inline void spin_unlock(struct spinlock *lock)
{
    atomic_store_explicit(&lock->held, false, memory_order_release);
}
