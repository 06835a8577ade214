#include "sched/throttle.h"

/*
 * The limit changes at most once per period. A period lasts at least this long, and this many
 * bytes.
 */
#define PERIOD_NS (250 * MICROSECOND)
#define PERIOD_BYTES (16 * KIB)
#define MIN_RATE_BPS 1000000
#define STEP_BPS 5000000

static uint64_t period_bps(const struct throttle *throttle, uint64_t now_ns)
{
    return 8.0 * SECOND * (double)throttle->period_bytes /
           (double)max_u64(now_ns - throttle->period_start_ns, PERIOD_NS);
}

void throttle_take(struct throttle *throttle, uint64_t size_bytes, uint64_t now_ns)
{
    uint64_t rate_bps = throttle->bucket.rate_bps;

    bucket_take(&throttle->bucket, size_bytes, now_ns);
    throttle->period_bytes += size_bytes;
    if (now_ns - throttle->period_start_ns < PERIOD_NS || throttle->period_bytes < PERIOD_BYTES)
        return;
    throttle->sent_bps = period_bps(throttle, now_ns);
    throttle->period_start_ns = now_ns;
    throttle->period_bytes = 0;
    if (rate_bps && now_ns >= throttle->next_cut_ns)
        bucket_set_rate(&throttle->bucket,
                        rate_bps > 4 * throttle->sent_bps ? 0 : rate_bps + rate_bps / 32 + STEP_BPS,
                        now_ns);
}

void throttle_slow_down(struct throttle *throttle, uint64_t now_ns)
{
    if (now_ns < throttle->next_cut_ns)
        return;

    uint64_t rate_bps = throttle->bucket.rate_bps;
    if (!rate_bps)
        rate_bps = max_u64(throttle->sent_bps, period_bps(throttle, now_ns));
    rate_bps = max_u64(rate_bps - rate_bps / 8, MIN_RATE_BPS);
    bucket_set_rate(&throttle->bucket, rate_bps, now_ns);
    /* Discard saved-up tokens, which would delay the effect of the cut. */
    throttle->bucket.ready_ns = max_u64(throttle->bucket.ready_ns, now_ns);
    throttle->next_cut_ns = now_ns + PERIOD_NS;
}
