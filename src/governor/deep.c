/*
 * The deep window, which keeps the device busy while a gate's process is off its core. Posted work
 * cannot be recalled, so that window is also the longest wait of a tenant that has just become
 * active. A tenant that has no active neighbour gets the whole deep window and no other limit, in
 * either mode.
 */
#include "governor/epoch.h"

/* A window is this many times smaller while its queue drains. */
#define DRAIN_DIVISOR 4

static double depth_ns(const struct governor *governor)
{
    return max_u64(DEEP_WINDOW_NS, 2 * governor->base_rtt_ns);
}

/*
 * The measured rate alone would be too low for a tenant that sends in short bursts, and its window
 * would then slow each burst. A link's rate bounds a bulk tenant's, but small requests cost more
 * than their time on the link.
 */
static double peak_rate(const struct governor *governor, const struct governor_tenant *tenant)
{
    const struct governor_settings *settings = &governor->settings;
    double link_rate = stricter(settings->nic_rate_bps, settings->link_rate_bps) / (8.0 * SECOND);

    if (!link_rate)
        return max_double(meter_rate(governor), windowed_max_get(&governor->burst_rate));
    return max_double(link_rate,
                      tenant->class == CLASS_RATE ? windowed_max_get(&governor->cost_rate) : 0);
}

static double full_window(const struct governor *governor, double rate)
{
    return max_double(rate * depth_ns(governor), 2 * CHUNK_MULTIPLE);
}

/*
 * A standing queue would raise the measured base delay, and with it the window, without end. So the
 * queue drains at the start of each measurement period.
 */
static double window_at(const struct governor *governor, double rate)
{
    bool is_draining = governor->now_ns - governor->period_start_ns < 2 * depth_ns(governor);

    return full_window(governor, rate) / (is_draining ? DRAIN_DIVISOR : 1);
}

static uint64_t chunk_for(double window)
{
    return round_to_chunk(min_double(window / 4, COARSE_CHUNK_BYTES));
}

double deep_window(const struct governor *governor)
{
    return window_at(governor, meter_rate(governor));
}

uint64_t deep_chunk(const struct governor *governor)
{
    return chunk_for(full_window(governor, meter_rate(governor)));
}

/*
 * The tenant's active gates divide the window. A gate whose requests are not timed reports no busy
 * QP, so a gate that has posted in the last epoch counts as active too.
 */
void deep_shape(const struct governor *governor, struct governor_tenant *tenant)
{
    uint64_t active_gates = 0;

    list_for_each (gate, &tenant->gates, struct governor_gate, link)
        active_gates += gate_is_busy(gate) || gate->requests;

    uint64_t window = max_u64(
        window_at(governor, peak_rate(governor, tenant)) / max_u64(active_gates, 1), MIN_WINDOW);
    list_for_each (gate, &tenant->gates, struct governor_gate, link) {
        gate->policy = (struct gate_policy){
            .epoch = governor->epoch, .window = {window, window}, .chunk_bytes = chunk_for(window)};
        gate->untimed_cost = window / 4;
    }
}
