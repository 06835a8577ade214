/*
 * A sending rate that is controlled by round-trip times: TIMELY (Mittal et al.), as eRPC (Kalia,
 * Kaminsky and Andersen) applies it. With "delay" for a round trip's excess over the shortest seen:
 * - Below the low threshold, the rate grows additively.
 * - Above the high threshold, the rate is cut in proportion to the excess.
 * - Between the two, the rate is cut while the smoothed delay rises, and grows otherwise.
 *
 * A sender at the link's rate slows down only once a later packet confirms a high delay. A queue in
 * the network lasts, whereas a preempted thread delays only the packets that are in flight. A
 * sender that has slowed down takes every sample, or senders in an incast would get unequal shares.
 *
 * The default thresholds scale with the shortest round trip, because a software device's empty path
 * is slower than a NIC's congested path. The caller serialises access and passes in the time.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/util.h"

#define TIMELY_LOW_NS (50 * MICROSECOND)
#define TIMELY_LOW_ROUND_TRIPS 8

struct timely_settings {
    uint64_t link_bps;
    /* Thresholds of delay. Zero derives them from the shortest round trip. */
    uint64_t low_ns, high_ns;
};

struct timely {
    uint32_t shortest_ns;
    bool is_slowed;  /* If false, the rate is the link's, and the sender needs no pacing. */
    bool is_delayed; /* The latest sample was above the low threshold. */
    uint8_t falls;   /* Consecutive samples that were shorter than the one before. */
    uint32_t previous_ns;
    float rate_bps, rise_ns; /* `rise_ns` is the smoothed difference between consecutive samples. */
    uint64_t updated_ns, delayed_since_ns;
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

/* Takes a sample. As in eRPC, an uncongested sender at the link's rate skips the update. */
static inline void timely_observe(struct timely *timely, const struct timely_settings *settings,
                                  uint32_t round_trip_ns, uint64_t now_ns)
{
    timely->shortest_ns = min_u64(timely->shortest_ns, round_trip_ns);

    bool is_delayed = round_trip_ns - timely->shortest_ns > timely_low_ns(timely, settings);
    if (is_delayed && !timely->is_delayed)
        timely->delayed_since_ns = now_ns;
    timely->is_delayed = is_delayed;
    if (timely->is_slowed || (is_delayed && now_ns >= timely->delayed_since_ns + round_trip_ns))
        timely_update(timely, settings, round_trip_ns, now_ns);
}
