/*
 * A window of operations that follows their delay, after 1RMA (Singhvi et al.): additive increase
 * below a target, and above it a decrease that grows with the excess. One under 1 is paced.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/util.h"

#define AIMD_INCREASE 0.25 /* For each round trip. */
#define AIMD_DECREASE 0.8
#define AIMD_DEEPEST_CUT 0.5
#define AIMD_COLLAPSE 0.1
#define AIMD_FIRST_WINDOW 16
#define AIMD_LEAST_WINDOW (1.0 / 64)

struct aimd {
    double window;
    uint32_t limit, in_flight;
    uint64_t cut_ns;
    uint64_t open_ns; /* A window under 1 is shut until then. */
};

static inline void aimd_init(struct aimd *aimd, uint32_t limit)
{
    *aimd = (struct aimd){.window = (double)min_u64(AIMD_FIRST_WINDOW, limit), .limit = limit};
}

/* When the next operation may start. NEVER: once one has ended. */
static inline uint64_t aimd_open_ns(const struct aimd *aimd)
{
    return aimd->in_flight >= aimd->window ? NEVER : aimd->open_ns;
}

/* Only what began after the last cut can tell of its effect, so there is one in a round trip. */
static inline void aimd_cut(struct aimd *aimd, double factor, uint64_t began_ns, uint64_t now_ns)
{
    if (began_ns < aimd->cut_ns)
        return;
    aimd->cut_ns = now_ns;
    aimd->window *= factor;
    if (aimd->window < AIMD_LEAST_WINDOW)
        aimd->window = AIMD_LEAST_WINDOW;
}

/* A window that is not used does not grow. */
static inline void aimd_observe(struct aimd *aimd, uint64_t delay_ns, uint64_t target_ns,
                                uint64_t began_ns, uint64_t now_ns)
{
    if (delay_ns > target_ns) {
        double factor = 1 - AIMD_DECREASE * (double)(delay_ns - target_ns) / (double)delay_ns;

        aimd_cut(aimd, factor > AIMD_DEEPEST_CUT ? factor : AIMD_DEEPEST_CUT, began_ns, now_ns);
    } else if (2.0 * aimd->in_flight >= aimd->window) {
        aimd->window += aimd->window < 1 ? AIMD_INCREASE : AIMD_INCREASE / aimd->window;
        if (aimd->window > aimd->limit)
            aimd->window = aimd->limit;
    }
}

/* For each operation that ends, after whatever it has told. */
static inline void aimd_end(struct aimd *aimd, uint64_t round_trip_ns, uint64_t now_ns)
{
    aimd->in_flight--;
    aimd->open_ns =
        aimd->window < 1 ? now_ns + (uint64_t)((double)round_trip_ns * (1 / aimd->window - 1)) : 0;
}
