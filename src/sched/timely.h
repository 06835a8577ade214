/*
 * A sending rate that follows the round trip's gradient: TIMELY (Mittal et al.), as eRPC (Kalia,
 * Kaminsky and Andersen) runs it. Its thresholds count from the shortest round trip seen, and grow
 * with it, because a software device's empty path is slower than an adapter's congested one.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/util.h"

#define TIMELY_LOW_NS (50 * MICROSECOND)
#define TIMELY_LOW_ROUND_TRIPS 8

struct timely_settings {
    uint64_t link_bps;
    uint64_t low_ns, high_ns; /* Of delay beyond the shortest round trip. Zero: by the path. */
};

struct timely {
    uint32_t shortest_ns;
    bool is_slowed; /* Otherwise it is at the link's rate, and needs no pacing. */
    uint8_t falls;  /* In a row. */
    uint32_t previous_ns;
    float rate_bps, rise_ns;
    uint64_t updated_ns;
};

static inline void timely_init(struct timely *timely)
{
    *timely = (struct timely){.shortest_ns = UINT32_MAX};
}

static inline uint64_t timely_low_ns(const struct timely *timely,
                                     const struct timely_settings *settings)
{
    return settings->low_ns
               ? settings->low_ns
               : max_u64(TIMELY_LOW_NS, TIMELY_LOW_ROUND_TRIPS * (uint64_t)timely->shortest_ns);
}

void timely_update(struct timely *timely, const struct timely_settings *settings,
                   uint32_t round_trip_ns, uint64_t now_ns);

/* Skips the update where it could only confirm the link's rate. */
static inline void timely_observe(struct timely *timely, const struct timely_settings *settings,
                                  uint32_t round_trip_ns, uint64_t now_ns)
{
    timely->shortest_ns = min_u64(timely->shortest_ns, round_trip_ns);
    if (timely->is_slowed || round_trip_ns - timely->shortest_ns > timely_low_ns(timely, settings))
        timely_update(timely, settings, round_trip_ns, now_ns);
}
