/*
 * What this host knows about whether a service node or a gateway works. The host probes each of
 * them at a fixed interval, as BFD does, and counts the answers. It counts probes and not time, so
 * a pause of this host is never mistaken for a failure of another. Only the engine's thread writes
 * a `struct health`.
 */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "roce/tunnel_probe.h"

#define PROBE_INTERVAL_NS (250 * MILLISECOND)
#define PROBES_UNTIL_DOWN 4
/* A host that has been down must answer for this long, so that a flapping host gets no traffic. */
#define PROBES_UNTIL_UP 10

enum health_state {
    HEALTH_UNKNOWN, /* The host is not watched, or has only just been probed for the first time. */
    HEALTH_DOWN,
    HEALTH_RECOVERING,
    HEALTH_UP,
};

struct health {
    _Atomic enum health_state state; /* Any thread may read this. */
    uint32_t unanswered, answered;   /* Consecutive probes. */
    struct unready_networks unready; /* From the latest answer. */
    _Atomic uint64_t switch_mac; /* Likewise; see struct tunnel_probe. Any thread may read this. */
};

/* Call this before each probe is sent. */
static inline void health_note_probe(struct health *health)
{
    if (health->unanswered)
        health->answered = 0;
    if (health->unanswered < PROBES_UNTIL_DOWN)
        health->unanswered++;
    else
        health->state = HEALTH_DOWN;
}

static inline void health_note_answer(struct health *health)
{
    bool was_trusted = health->state == HEALTH_UNKNOWN || health->state == HEALTH_UP;

    health->answered += health->unanswered && health->answered < PROBES_UNTIL_UP;
    health->unanswered = 0;
    health->state =
        was_trusted || health->answered == PROBES_UNTIL_UP ? HEALTH_UP : HEALTH_RECOVERING;
}
