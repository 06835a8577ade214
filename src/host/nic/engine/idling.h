/*
 * What the engine does when it has no work. Spinning answers the next request soonest, but only if
 * no other thread needs the core. The engine finds out who is there by offering the core now and
 * then:
 *
 *   - Nobody takes it. The engine spins, and sleeps after a while.
 *   - It soon comes back, so a polling thread shares it. The engine offers it often, and at once
 *     after it has given that thread something to poll for.
 *   - It stays away, so a thread computes there. A yield would lose a whole time slice, whereas a
 *     thread that is woken can preempt. The engine sleeps whenever it is idle, for a spell that
 *     doubles each time that the core is found busy again.
 *
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "base/yielding.h"

struct idling {
    uint64_t worked_ns, yielded_ns; /* When the engine last worked, and last offered its core. */
    uint64_t sleep_period_ns, sleep_period_end_ns;
    struct yielding yielding;
    bool poller_has_work; /* A poller on this core has been given something, and has not run since.
                           */
};

bool idling_prefers_sleep(const struct idling *idling, uint64_t now_ns);

/* Whether threads have kept computing on the engine's core, spell after spell. */
bool idling_core_is_contended(const struct idling *idling, uint64_t now_ns);

/* One pass of spinning. With `must_yield` it offers the core in any case. Returns the time. */
uint64_t idling_spin(struct idling *idling, uint64_t now_ns, bool must_yield);
