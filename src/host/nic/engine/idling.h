/*
 * What the engine does when it has no work. Spinning serves the next request soonest, but only if
 * no other thread needs the core. The engine finds out by calling sched_yield() now and then, and
 * timing the call:
 *
 *   - The yield returns at once, so the core is the engine's alone. The engine spins, and sleeps
 *     after a while.
 *   - The yield returns soon, so a polling thread shares the core. The engine yields often, and
 *     immediately after it has given that thread something to find.
 *   - The yield takes long, so a thread computes on the core. Each yield would lose a whole time
 *     slice, whereas a thread that wakes from sleep can preempt. So the engine starts a sleep
 *     period, during which it sleeps whenever it is idle. The period doubles each time that the
 *     core is found busy again.
 *
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "base/os/yielding.h"

struct idling {
    uint64_t worked_ns, yielded_ns; /* When the engine last had work, and when it last yielded. */
    uint64_t sleep_period_ns, sleep_period_end_ns;
    struct yielding yielding;
    bool poller_has_work; /* A poller on this core has been given work, and has not run since. */
};

bool idling_prefers_sleep(const struct idling *idling, uint64_t now_ns);

/* Whether threads have kept computing on the engine's core for several sleep periods in a row. */
bool idling_core_is_contended(const struct idling *idling, uint64_t now_ns);

/* Spins once, and yields if a yield is due or `must_yield` is set. Returns the current time. */
uint64_t idling_spin(struct idling *idling, uint64_t now_ns, bool must_yield);
