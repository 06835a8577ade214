#include "sched/timely.h"

#include "base/util.h"

#define HIGH_OVER_LOW 20
#define SMOOTHING 0.46
#define DECREASE 0.26
#define MAX_CUT 0.5
/* As fractions of the link's rate. At 25 Gb/s they are eRPC's 5 and 15 MB/s. */
#define STEP (1.0 / 625)
#define FLOOR (3 * STEP)
/* TIMELY's hyperactive increase: after this many falling samples, take several steps at once. */
#define HYPERACTIVE_FALLS 5
#define HYPERACTIVE_STEPS 5

void timely_update(struct timely *timely, const struct timely_settings *settings,
                   uint32_t round_trip_ns, uint64_t now_ns)
{
    double link_bps = (double)settings->link_bps, low_ns = (double)timely_low_ns(timely, settings);
    double high_ns = settings->high_ns ? (double)settings->high_ns : HIGH_OVER_LOW * low_ns;
    double delay_ns = round_trip_ns - timely->shortest_ns;

    if (!timely->is_slowed) {
        timely->rate_bps = (float)link_bps;
        timely->previous_ns = timely->shortest_ns + (uint32_t)min_double(low_ns, delay_ns);
        timely->rise_ns = 0;
    }

    double rise_ns = (double)round_trip_ns - timely->previous_ns;
    timely->rise_ns += (float)(SMOOTHING * (rise_ns - timely->rise_ns));
    timely->falls = rise_ns < 0 ? min_u64(timely->falls + 1, HYPERACTIVE_FALLS) : 0;

    /*
     * Samples within one round trip carry the same information, so they share one update's weight.
     */
    double weight =
        min_double(1, (double)(now_ns - timely->updated_ns) / (timely->shortest_ns + 1));
    double rate_bps = timely->rate_bps, cut = 0;

    if (delay_ns > high_ns)
        cut = DECREASE * (1 - high_ns / delay_ns);
    else if (delay_ns > low_ns && timely->rise_ns > 0)
        cut = DECREASE * timely->rise_ns / low_ns;
    else
        rate_bps +=
            weight * STEP * link_bps *
            (delay_ns > low_ns && timely->falls == HYPERACTIVE_FALLS ? HYPERACTIVE_STEPS : 1);
    rate_bps *= 1 - min_double(weight * cut, MAX_CUT);

    timely->rate_bps = (float)(rate_bps < FLOOR * link_bps ? FLOOR * link_bps : rate_bps);
    timely->is_slowed = rate_bps < link_bps;
    timely->previous_ns = round_trip_ns;
    timely->updated_ns = now_ns;
}
