/*
 * Tells a tenant's polling thread that the engine has given the thread something to find. The two
 * threads may share a core, and the tenant's thread may be asleep in a short futex wait.
 *
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "base/os/futex.h"
#include "host/nic/engine/engine.h"

/* If the tenant's poller shares the engine's core, makes the engine yield as soon as it is idle. */
static inline void tenant_poller_notify(struct engine *engine, const struct context_page *page)
{
    if (unlikely(atomic_load_explicit(&page->polls_beside_engine, memory_order_relaxed)))
        engine->idling.poller_has_work = true;
}

/*
 * Also wakes a poller that sleeps for `reason`. No fence orders this against the poller, so a
 * wake-up can be missed. The poller's sleeps are short for that reason.
 */
static inline void tenant_poller_wake(struct engine *engine, struct context_page *page,
                                      enum wake_reason reason)
{
    tenant_poller_notify(engine, page);
    if (unlikely(atomic_load_explicit(&page->poller_sleep, memory_order_relaxed) & reason)) {
        atomic_store_explicit(&page->poller_sleep, 0, memory_order_relaxed);
        futex_wake(&page->poller_sleep);
        engine->turn.work += WORK_PER_SYSTEM_CALL;
    }
}
