/*
 * A congestion window, counted in operations, that is controlled by delay as in 1RMA (Singhvi et
 * al.). Below a target delay the window grows additively. Above the target it is multiplied by 1 -
 * AIMD_DECREASE * (delay - target) / delay, at most once per round trip. A window under 1 paces: a
 * window of 1/4 allows one operation every four round trips.
 *
 * The caller serialises access, passes in the time, and increments `in_flight` itself.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/util.h"

#define AIMD_INCREASE 0.25 /* Operations per round trip. */
#define AIMD_DECREASE 0.8
#define AIMD_MIN_FACTOR 0.5 /* The smallest factor that delay alone can cause. */
#define AIMD_COLLAPSE 0.1   /* The factor for an operation that timed out. */
#define AIMD_INITIAL_WINDOW 16
#define AIMD_MIN_WINDOW (1.0 / 64)

struct aimd {
    double window;
    uint32_t limit, in_flight;
    uint64_t cut_ns;  /* When the window was last decreased. */
    uint64_t open_ns; /* While the window is under 1, no operation may start before this time. */
};

static inline void aimd_init(struct aimd *aimd, uint32_t limit)
{
    *aimd = (struct aimd){.window = (double)min_u64(AIMD_INITIAL_WINDOW, limit), .limit = limit};
}

/* Returns when the next operation may start, or NEVER if an operation must end first. */
static inline uint64_t aimd_open_ns(const struct aimd *aimd)
{
    return aimd->in_flight >= aimd->window ? NEVER : aimd->open_ns;
}

/*
 * Multiplies the window by `factor`, because of an operation that started at `began_ns`. An
 * operation that started before the last decrease cannot show its effect, and is ignored.
 */
static inline void aimd_cut(struct aimd *aimd, double factor, uint64_t began_ns, uint64_t now_ns)
{
    if (began_ns < aimd->cut_ns)
        return;
    aimd->cut_ns = now_ns;
    aimd->window *= factor;
    if (aimd->window < AIMD_MIN_WINDOW)
        aimd->window = AIMD_MIN_WINDOW;
}

/* Takes one delay sample. The window grows only while at least half of it is in use. */
static inline void aimd_observe(struct aimd *aimd, uint64_t delay_ns, uint64_t target_ns,
                                uint64_t began_ns, uint64_t now_ns)
{
    if (delay_ns > target_ns) {
        double factor = 1 - AIMD_DECREASE * (double)(delay_ns - target_ns) / (double)delay_ns;

        aimd_cut(aimd, factor > AIMD_MIN_FACTOR ? factor : AIMD_MIN_FACTOR, began_ns, now_ns);
    } else if (2.0 * aimd->in_flight >= aimd->window) {
        aimd->window += aimd->window < 1 ? AIMD_INCREASE : AIMD_INCREASE / aimd->window;
        if (aimd->window > aimd->limit)
            aimd->window = aimd->limit;
    }
}

/*
 * Raises a target delay for a window that is below the initial window, as Swift does (Kumar et
 * al.). Under one fixed target, flows that share a queue keep whatever unequal windows they have,
 * and a flow whose delay is a little longer than the others' is starved.
 */
uint64_t aimd_scale_target(const struct aimd *aimd, uint64_t target_ns);

/* Call this when an operation ends, after any aimd_observe() or aimd_cut() for the operation. */
static inline void aimd_end(struct aimd *aimd, uint64_t round_trip_ns, uint64_t now_ns)
{
    aimd->in_flight--;
    aimd->open_ns =
        aimd->window < 1 ? now_ns + (uint64_t)((double)round_trip_ns * (1 / aimd->window - 1)) : 0;
}
