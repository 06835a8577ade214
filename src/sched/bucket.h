/*
 * A token bucket that may go into debt. A caller may send whenever `ready_ns` has passed, and then
 * takes the message's whole size. So a message of any size passes, and the next message waits until
 * the debt is paid. The caller serialises access and passes in the time.
 */
#pragma once

#include "base/clock.h"
#include "base/util.h"

/* How much unused rate a bucket saves up. This makes up for a late wake-up, and bounds a burst. */
#define BUCKET_DEPTH_NS (2 * MILLISECOND)

/* Zeroed memory is a full bucket with no limit. */
struct bucket {
    uint64_t rate_bps;
    uint64_t ready_ns;  /* When the debt is paid. */
    double fraction_ns; /* The part of a nanosecond that `ready_ns` cannot hold. */
};

/* A debt is carried over in bytes, so raising the rate shortens the wait. Zero is no limit. */
static inline void bucket_set_rate(struct bucket *bucket, uint64_t rate_bps, uint64_t now_ns)
{
    if (rate_bps != bucket->rate_bps && bucket->ready_ns > now_ns) {
        double scale = rate_bps ? (double)bucket->rate_bps / (double)rate_bps : 0;

        bucket->ready_ns = now_ns + (uint64_t)((double)(bucket->ready_ns - now_ns) * scale);
    }
    bucket->rate_bps = rate_bps;
}

/* Like bucket_take(), for a bucket that saves up `depth_ns` of its rate. */
static inline void bucket_take_deep(struct bucket *bucket, uint64_t size_bytes, uint64_t now_ns,
                                    uint64_t depth_ns)
{
    if (!bucket->rate_bps)
        return;

    double cost_ns =
        bucket->fraction_ns + 8.0 * SECOND * (double)size_bytes / (double)bucket->rate_bps;
    uint64_t oldest_ns = now_ns - min_u64(now_ns, depth_ns);

    bucket->ready_ns = max_u64(bucket->ready_ns, oldest_ns) + (uint64_t)cost_ns;
    bucket->fraction_ns = cost_ns - (double)(uint64_t)cost_ns;
}

static inline void bucket_take(struct bucket *bucket, uint64_t size_bytes, uint64_t now_ns)
{
    bucket_take_deep(bucket, size_bytes, now_ns, BUCKET_DEPTH_NS);
}

/* The rate to set on a bucket that counts other things, such as messages, as one byte each. */
static inline uint64_t bucket_rate_of(uint64_t count_per_s)
{
    return 8 * count_per_s;
}
