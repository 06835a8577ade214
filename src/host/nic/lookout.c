#include "host/nic/lookout.h"

#define BELLS_PER_SCAN 8

static bool has_fired(const struct watch *watch)
{
    return atomic_load_explicit(watch->stamp, memory_order_relaxed) == watch->awaited;
}

static void hand_over_to_doorbell(const struct watch *watch)
{
    /* Pairs with the fence between a tenant's stamp and its look at `watched`. */
    atomic_store_explicit(watch->watched, 0, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
    if (has_fired(watch))
        job_wake(watch->job);
}

void lookout_watch(struct lookout *lookout, const struct watch *watch)
{
    uint32_t i = 0;

    while (i < lookout->watch_count && lookout->watches[i].job != watch->job)
        i++;
    if (i == LOOKOUT_WATCHES) {
        i = lookout->next_evicted++ % LOOKOUT_WATCHES;
        hand_over_to_doorbell(&lookout->watches[i]);
    } else if (i == lookout->watch_count) {
        lookout->watch_count++;
    }
    lookout->watches[i] = *watch;
}

static void drop_watch(struct lookout *lookout, uint32_t i)
{
    lookout->watches[i] = lookout->watches[--lookout->watch_count];
}

void lookout_unwatch(struct lookout *lookout, const struct job *job)
{
    for (uint32_t i = lookout->watch_count; i-- > 0;) {
        if (lookout->watches[i].job == job)
            drop_watch(lookout, i);
    }
}

bool lookout_add_bell(struct lookout *lookout, const struct bell *bell)
{
    if (lookout->bell_count == LOOKOUT_BELLS)
        return false;
    lookout->bells[lookout->bell_count++] = *bell;
    return true;
}

void lookout_remove_bell(struct lookout *lookout, const struct job *job)
{
    for (uint32_t i = lookout->bell_count; i-- > 0;) {
        if (lookout->bells[i].job == job)
            lookout->bells[i] = lookout->bells[--lookout->bell_count];
    }
}

void lookout_prefetch(const struct lookout *lookout)
{
    for (uint32_t i = 0; i < lookout->watch_count; i++)
        __builtin_prefetch(lookout->watches[i].stamp);
}

static bool scan(struct lookout *lookout, uint32_t bells)
{
    bool woke = false;

    for (uint32_t i = lookout->watch_count; i-- > 0;) {
        if (unlikely(has_fired(&lookout->watches[i]))) {
            woke |= job_wake(lookout->watches[i].job);
            drop_watch(lookout, i);
        }
    }

    uint32_t next = lookout->next_bell;
    for (; bells > 0; bells--, next++) {
        if (next >= lookout->bell_count)
            next = 0;
        if (unlikely(atomic_load_explicit(lookout->bells[next].rung, memory_order_relaxed)))
            woke |= job_wake(lookout->bells[next].job);
    }
    lookout->next_bell = next;
    return woke;
}

bool lookout_scan(struct lookout *lookout)
{
    return scan(lookout, min_u64(lookout->bell_count, BELLS_PER_SCAN));
}

bool lookout_scan_all(struct lookout *lookout)
{
    return scan(lookout, lookout->bell_count);
}
