/*
 * Finds the rate tenants that cannot use their share.
 *
 * A rate tenant keeps a fixed number of requests outstanding, so it always looks backlogged. Yet
 * its rate may be limited by the message rate of its QP, by its round trip, or by its CPU. Feedback
 * would hold every other tenant down to that rate, and leave the port idle.
 *
 * Delays cannot tell the two cases apart, because such a tenant queues behind its own requests. So
 * the governor relies on the feedback's own experiment. Once the other tenants have been held down,
 * and the port is clearly not full, the rate tenant's rate is taken as its demand. The tenant then
 * contends only while it gets clearly less than that demand. The demand follows the tenant's
 * rate upward, and is forgotten when the tenant comes near its share.
 */
#include "governor/epoch.h"

/* Averages differ by up to this factor through noise alone. */
#define NOISE 1.08
/* A tenant that gets this fraction of its demand does not contend. */
#define ENOUGH 0.88

static double find_peak(const struct governor *governor)
{
    double link_rate = service_link_rate(governor);

    return link_rate ? min_double(meter_rate(governor), link_rate) : meter_rate(governor);
}

/*
 * The most that any tenant gets for its fraction, among the tenants that feedback holds down and
 * could hold down further. Returns a negative number if feedback holds no tenant down.
 */
static double find_held_level(const struct governor *governor, enum direction direction,
                              const struct feedback *feedback)
{
    double level = -1;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        const struct share *share = &tenant->shares[direction];

        if (share_contends(governor, share) && share->correction < HELD_BELOW)
            level = max_double(level, share->correction > NOISE * feedback->lowest
                                          ? share_use(share) / share->fraction
                                          : 0);
    }
    return level;
}

static bool is_satisfied(const struct share *share)
{
    return share->demand && share->rate >= ENOUGH * share->demand;
}

void demand_release(struct governor *governor, enum direction direction,
                    const struct feedback *feedback)
{
    double peak = find_peak(governor), held_level = find_held_level(governor, direction, feedback);
    bool is_idle = service_port_use(governor, direction) < IDLE_BELOW * peak;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct share *share = &tenant->shares[direction];
        bool has_caught_up = held_level >= 0 && share->correction >= HELD_BELOW &&
                             NOISE * share_use(share) >= held_level * share->fraction;

        if (tenant->class != CLASS_RATE || share_use(share) > IDLE_BELOW * peak * share->fraction)
            share->demand = 0;
        else if (is_satisfied(share))
            share->demand = max_double(share->demand, ENOUGH * share->rate);
        else if (is_idle && has_caught_up)
            share->demand = share->rate;
        share->backlogged &= !is_satisfied(share);
    }
}
