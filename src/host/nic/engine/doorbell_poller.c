#include "host/nic/engine/doorbell_poller.h"

#include "base/util.h"

/* A context with more busy QPs rings its doorbell, which wakes those QPs in batches. */
#define WATCHES_PER_CONTEXT 8
/* Watches do not expire while there are no more than this many, because so few cost little. */
#define LASTING_WATCHES 8
#define ACTIVE_PER_SCAN 64
#define INACTIVE_PER_SCAN 4
/* Watches and active contexts expire after this many scans, which take some milliseconds. */
#define EXPIRY_SCANS 65536
#define SCANS_PER_EXPIRY 256

static void swap_slots(struct doorbell_poller *poller, uint32_t a, uint32_t b)
{
    struct doorbell_slot first = poller->slots[a];

    poller->slots[a] = poller->slots[b];
    poller->slots[b] = first;
    poller->slots[a].doorbell->slot = a;
    poller->slots[b].doorbell->slot = b;
}

static void activate(struct doorbell_poller *poller, struct polled_doorbell *doorbell)
{
    doorbell->active_scan = poller->scans;
    if (doorbell->slot >= poller->active_count)
        swap_slots(poller, doorbell->slot, poller->active_count++);
}

static void deactivate(struct doorbell_poller *poller, const struct polled_doorbell *doorbell)
{
    if (doorbell->slot < poller->active_count)
        swap_slots(poller, doorbell->slot, --poller->active_count);
}

static bool has_fired(const struct sq_watch *watch)
{
    return atomic_load_explicit(watch->stamp, memory_order_relaxed) == watch->expected_stamp;
}

static void drop_watch(struct doorbell_poller *poller, struct sq_watch *watch)
{
    watch->doorbell->watch_count--;
    *watch = poller->watches[--poller->watch_count];
}

/* Tells the tenant to ring the doorbell again. Returns whether it woke the job. */
static bool evict_watch(struct doorbell_poller *poller, struct sq_watch *watch)
{
    /* Pairs with the fence between a tenant's store of the stamp and its load of `watched`. */
    atomic_store_explicit(watch->watched, 0, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);

    bool woke = has_fired(watch) && poller->wake(watch->job);
    activate(poller, watch->doorbell);
    drop_watch(poller, watch);
    return woke;
}

static bool has_half_of_watches(const struct doorbell_poller *poller, const void *account)
{
    uint32_t own = 0;

    for (uint32_t i = 0; i < poller->watch_count; i++)
        own += poller->watches[i].account == account;
    return own >= DOORBELL_POLLER_WATCHES / 2;
}

static void make_room(struct doorbell_poller *poller, const struct sq_watch *newcomer)
{
    bool is_context_full = newcomer->doorbell->watch_count == WATCHES_PER_CONTEXT;
    struct sq_watch *watch;

    if (poller->watch_count < (is_context_full ? WATCHES_PER_CONTEXT : DOORBELL_POLLER_WATCHES))
        return;

    bool is_account_full = !is_context_full && has_half_of_watches(poller, newcomer->account);
    do
        watch = &poller->watches[poller->next_evicted++ % poller->watch_count];
    while ((is_context_full && watch->doorbell != newcomer->doorbell) ||
           (is_account_full && watch->account != newcomer->account));
    evict_watch(poller, watch);
}

void doorbell_poller_watch(struct doorbell_poller *poller, const struct sq_watch *watch)
{
    if (watch->doorbell->watch_count)
        doorbell_poller_unwatch(poller, watch->job);
    make_room(poller, watch);
    watch->doorbell->watch_count++;
    poller->watches[poller->watch_count] = *watch;
    poller->watches[poller->watch_count++].start_scan = poller->scans;
}

void doorbell_poller_unwatch(struct doorbell_poller *poller, const struct job *job)
{
    for (uint32_t i = poller->watch_count; i-- > 0;) {
        if (poller->watches[i].job == job)
            drop_watch(poller, &poller->watches[i]);
    }
}

bool doorbell_poller_add(struct doorbell_poller *poller, struct polled_doorbell *doorbell)
{
    if (poller->doorbell_count == DOORBELL_POLLER_DOORBELLS)
        return false;
    doorbell->slot = poller->doorbell_count++;
    poller->slots[doorbell->slot] = (struct doorbell_slot){doorbell->rung, doorbell};
    return true;
}

void doorbell_poller_remove(struct doorbell_poller *poller, struct polled_doorbell *doorbell)
{
    deactivate(poller, doorbell);
    swap_slots(poller, doorbell->slot, --poller->doorbell_count);
}

void doorbell_poller_prefetch(const struct doorbell_poller *poller)
{
    for (uint32_t i = 0; i < poller->watch_count; i++)
        __builtin_prefetch(poller->watches[i].stamp);
}

static bool scan_watches(struct doorbell_poller *poller)
{
    bool woke = false;

    for (uint32_t i = poller->watch_count; i-- > 0;) {
        if (unlikely(has_fired(&poller->watches[i]))) {
            woke |= poller->wake(poller->watches[i].job);
            drop_watch(poller, &poller->watches[i]);
        }
    }
    return woke;
}

/* Reads up to `limit` of the slots from `first` to `end`, starting at `*cursor` and wrapping. */
static bool scan_slots(struct doorbell_poller *poller, uint32_t first, uint32_t end, uint32_t limit,
                       uint32_t *cursor)
{
    uint32_t next = max_u64(*cursor, first);
    bool woke = false;

    for (uint32_t left = min_u64(end - first, limit); left > 0; left--, next++) {
        if (next >= end)
            next = first;

        struct doorbell_slot slot = poller->slots[next];
        if (unlikely(atomic_load_explicit(slot.rung, memory_order_relaxed))) {
            woke |= poller->wake(slot.doorbell->job);
            activate(poller, slot.doorbell);
        }
    }
    *cursor = next;
    return woke;
}

/* Checks the next watch and the next active context for expiry. Returns whether it woke a job. */
static bool expire_one(struct doorbell_poller *poller)
{
    uint32_t round = poller->scans / SCANS_PER_EXPIRY;

    if (poller->active_count) {
        const struct polled_doorbell *doorbell =
            poller->slots[round % poller->active_count].doorbell;

        if (poller->scans - doorbell->active_scan > EXPIRY_SCANS)
            deactivate(poller, doorbell);
    }
    if (poller->watch_count <= LASTING_WATCHES)
        return false;

    struct sq_watch *watch = &poller->watches[round % poller->watch_count];
    return poller->scans - watch->start_scan > EXPIRY_SCANS && evict_watch(poller, watch);
}

/* Among many contexts, reading an inactive doorbell is a cache miss that would delay a scan. */
static void prefetch_inactive(const struct doorbell_poller *poller)
{
    uint32_t end = min_u64(poller->next_inactive + INACTIVE_PER_SCAN, poller->doorbell_count);

    for (uint32_t i = poller->next_inactive; i < end; i++)
        __builtin_prefetch(poller->slots[i].rung);
}

bool doorbell_poller_scan(struct doorbell_poller *poller)
{
    bool woke = scan_watches(poller);

    if (unlikely(++poller->scans % SCANS_PER_EXPIRY == 0))
        woke |= expire_one(poller);
    woke |= scan_slots(poller, 0, poller->active_count, ACTIVE_PER_SCAN, &poller->next_active);
    woke |= scan_slots(poller, poller->active_count, poller->doorbell_count, INACTIVE_PER_SCAN,
                       &poller->next_inactive);
    prefetch_inactive(poller);
    return woke;
}

/* The order is ascending, so activating a context moves only slots that have been read. */
bool doorbell_poller_scan_all(struct doorbell_poller *poller)
{
    bool woke = scan_watches(poller);

    woke |= scan_slots(poller, 0, poller->active_count, UINT32_MAX, &(uint32_t){0});
    return woke || scan_slots(poller, poller->active_count, poller->doorbell_count, UINT32_MAX,
                              &(uint32_t){0});
}
