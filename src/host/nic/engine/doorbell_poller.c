#include "host/nic/engine/doorbell_poller.h"

#include "base/util.h"

#define DOORBELLS_PER_SCAN 8

static bool has_fired(const struct sq_watch *watch)
{
    return atomic_load_explicit(watch->stamp, memory_order_relaxed) == watch->expected_stamp;
}

static void evict_watch(const struct doorbell_poller *poller, const struct sq_watch *watch)
{
    /* Pairs with the fence between a tenant's store of the stamp and its load of `watched`. */
    atomic_store_explicit(watch->watched, 0, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
    if (has_fired(watch))
        poller->wake(watch->job);
}

void doorbell_poller_watch(struct doorbell_poller *poller, const struct sq_watch *watch)
{
    uint32_t i = 0;

    while (i < poller->watch_count && poller->watches[i].job != watch->job)
        i++;
    if (i == DOORBELL_POLLER_WATCHES) {
        i = poller->next_evicted++ % DOORBELL_POLLER_WATCHES;
        evict_watch(poller, &poller->watches[i]);
    } else if (i == poller->watch_count) {
        poller->watch_count++;
    }
    poller->watches[i] = *watch;
}

static void drop_watch(struct doorbell_poller *poller, uint32_t i)
{
    poller->watches[i] = poller->watches[--poller->watch_count];
}

void doorbell_poller_unwatch(struct doorbell_poller *poller, const struct job *job)
{
    for (uint32_t i = poller->watch_count; i-- > 0;) {
        if (poller->watches[i].job == job)
            drop_watch(poller, i);
    }
}

bool doorbell_poller_add(struct doorbell_poller *poller, const struct polled_doorbell *doorbell)
{
    if (poller->doorbell_count == DOORBELL_POLLER_DOORBELLS)
        return false;
    poller->doorbells[poller->doorbell_count++] = *doorbell;
    return true;
}

void doorbell_poller_remove(struct doorbell_poller *poller, const struct job *job)
{
    for (uint32_t i = poller->doorbell_count; i-- > 0;) {
        if (poller->doorbells[i].job == job)
            poller->doorbells[i] = poller->doorbells[--poller->doorbell_count];
    }
}

void doorbell_poller_prefetch(const struct doorbell_poller *poller)
{
    for (uint32_t i = 0; i < poller->watch_count; i++)
        __builtin_prefetch(poller->watches[i].stamp);
}

static bool scan(struct doorbell_poller *poller, uint32_t doorbells)
{
    bool woke = false;

    for (uint32_t i = poller->watch_count; i-- > 0;) {
        if (unlikely(has_fired(&poller->watches[i]))) {
            woke |= poller->wake(poller->watches[i].job);
            drop_watch(poller, i);
        }
    }

    uint32_t next = poller->next_doorbell;
    for (; doorbells > 0; doorbells--, next++) {
        if (next >= poller->doorbell_count)
            next = 0;
        if (unlikely(atomic_load_explicit(poller->doorbells[next].rung, memory_order_relaxed)))
            woke |= poller->wake(poller->doorbells[next].job);
    }
    poller->next_doorbell = next;
    return woke;
}

bool doorbell_poller_scan(struct doorbell_poller *poller)
{
    return scan(poller, min_u64(poller->doorbell_count, DOORBELLS_PER_SCAN));
}

bool doorbell_poller_scan_all(struct doorbell_poller *poller)
{
    return scan(poller, poller->doorbell_count);
}
