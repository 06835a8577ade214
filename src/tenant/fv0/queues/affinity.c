#include "tenant/fv0/queues/affinity.h"

#include <signal.h>
#include <unistd.h>

#include "base/spinlock.h"

#define MAX_THREADS 64
#define CALLS_BETWEEN_RETRIES 256

static struct narrowed_thread {
    pid_t thread; /* Zero: the slot is free. */
    int cpu;
    atomic_bool has_polled;
    cpu_set_t mask; /* The narrowed mask. */
} slots[MAX_THREADS];

static struct spinlock lock;
static _Thread_local struct narrowed_thread *own_slot;

/* Restores the core, unless the program has set another mask since. Zero is the calling thread. */
static void widen(struct narrowed_thread *slot, pid_t thread)
{
    cpu_set_t mask;

    if (sched_getaffinity(thread, sizeof(mask), &mask) == 0 && CPU_EQUAL(&mask, &slot->mask)) {
        CPU_SET(slot->cpu, &mask);
        sched_setaffinity(thread, sizeof(mask), &mask);
    }
    slot->thread = 0;
}

static struct narrowed_thread *find_slot(pid_t thread)
{
    for (struct narrowed_thread *slot = slots; slot < slots + MAX_THREADS; slot++) {
        if (slot->thread == thread)
            return slot;
    }
    return NULL;
}

static void narrow(int cpu)
{
    struct narrowed_thread *slot = find_slot(gettid());

    if (slot)
        widen(slot, 0);
    slot = find_slot(0);
    if (!slot || sched_getaffinity(0, sizeof(slot->mask), &slot->mask))
        return;
    CPU_CLR(cpu, &slot->mask);
    if (CPU_COUNT(&slot->mask) == 0 || sched_setaffinity(0, sizeof(slot->mask), &slot->mask))
        return;
    slot->thread = gettid();
    slot->cpu = cpu;
    own_slot = slot;
}

void affinity_avoid(int reserved_cpu)
{
    static _Thread_local uint32_t calls_until_retry;

    if (reserved_cpu < 0)
        return;
    /* Retry rarely: a thread that is bound to that core alone would pay a system call each time. */
    if (unlikely(sched_getcpu() == reserved_cpu) && calls_until_retry-- == 0) {
        if (spin_try_lock(&lock)) {
            narrow(reserved_cpu);
            spin_unlock(&lock);
        }
        calls_until_retry = sched_getcpu() == reserved_cpu ? CALLS_BETWEEN_RETRIES : 0;
    }
    /* If the slot has gone to another thread, that thread only keeps its narrow mask for longer. */
    if (own_slot)
        atomic_store_explicit(&own_slot->has_polled, true, memory_order_relaxed);
}

static void restore(bool all)
{
    spin_lock(&lock);
    for (struct narrowed_thread *slot = slots; slot < slots + MAX_THREADS; slot++) {
        if (!slot->thread || (atomic_exchange(&slot->has_polled, false) && !all))
            continue;
        /* If the thread has exited, its id may now belong to another process. */
        if (tgkill(getpid(), slot->thread, 0) == 0)
            widen(slot, slot->thread);
        slot->thread = 0;
    }
    spin_unlock(&lock);
}

void affinity_restore_idle(void)
{
    restore(false);
}

void affinity_restore_all(void)
{
    restore(true);
}

void affinity_after_fork(void)
{
    if (own_slot && own_slot->thread)
        widen(own_slot, 0);
    for (struct narrowed_thread *slot = slots; slot < slots + MAX_THREADS; slot++)
        slot->thread = 0;
    lock = (struct spinlock){0};
}
