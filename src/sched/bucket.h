/*
 * The token bucket. It lends to whoever finds it not in debt, so a message of any size passes, and
 * the next waits until that is paid for.
 */
#pragma once

#include "base/clock.h"
#include "base/util.h"

/* How much unused rate is saved up. It makes good a late wake-up, and bounds a burst. */
#define BUCKET_DEPTH_NS (2 * MILLISECOND)

/* Zeroed memory is a full bucket with no limit. */
struct bucket {
    uint64_t rate_bps;
    uint64_t ready_ns;  /* When the debt is paid. */
    double fraction_ns; /* What `ready_ns` is too coarse to hold. */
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

/* For a bucket that saves up `depth_ns` of its rate. */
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

/* The rate of a bucket that counts things as if they were bytes. */
static inline uint64_t bucket_rate_of(uint64_t things_per_s)
{
    return 8 * things_per_s;
}
