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
 *
 * A port that has never been full has no known peak, and never looks idle. So the governor now and
 * then guesses that the rate is the tenant's demand. If the guess is right, the other tenants raise
 * the peak. Otherwise the tenant is near its share, and the demand is soon forgotten.
 */
#include "governor/epoch.h"

/* Averages differ by up to this factor through noise alone. */
#define NOISE 1.08
/* A tenant that gets this fraction of its demand does not contend. */
#define ENOUGH 0.88
/* The averages lag, so the experiment's result must last for this many of their time constants. */
#define CONFIRMING_AVERAGES 3
/* A guess waits this many times as long. */
#define GUESS_AFTER 4
/* The experiment is repeated this often, in case its result was wrong. */
#define DEMAND_LIFE_NS (4 * SECOND)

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

/* `held_level` is from find_held_level(). */
static void update_demand(const struct governor *governor, struct share *share, double held_level,
                          bool is_idle)
{
    uint64_t now_ns = governor->now_ns,
             confirming_ns = CONFIRMING_AVERAGES * service_average_ns(governor);
    uint64_t age_ns = now_ns - share->demand_found_ns;

    if (held_level < 0 || share->correction < HELD_BELOW || is_satisfied(share) ||
        NOISE * share_use(share) < held_level * share->fraction)
        share->doubted_ns = now_ns;
    if (!is_idle)
        share->port_full_ns = now_ns;

    bool is_shown = now_ns - max_u64(share->doubted_ns, share->port_full_ns) > confirming_ns;
    bool is_guessed =
        now_ns - share->doubted_ns > GUESS_AFTER * confirming_ns && age_ns > DEMAND_LIFE_NS;
    bool is_near_share = share_use(share) > IDLE_BELOW * find_peak(governor) * share->fraction;
    if (is_shown || is_guessed) {
        share->demand = share->rate;
        share->demand_found_ns = now_ns;
    } else if (age_ns > DEMAND_LIFE_NS || (is_near_share && age_ns > confirming_ns)) {
        share->demand = 0;
    } else if (is_satisfied(share)) {
        share->demand = max_double(share->demand, ENOUGH * share->rate);
    }
}

void demand_release(struct governor *governor, enum direction direction,
                    const struct feedback *feedback)
{
    double held_level = find_held_level(governor, direction, feedback);
    bool is_idle = service_port_use(governor, direction) < IDLE_BELOW * find_peak(governor);

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct share *share = &tenant->shares[direction];

        if (tenant->class == CLASS_RATE) {
            update_demand(governor, share, held_level, is_idle);
            share->backlogged &= !is_satisfied(share);
        } else {
            share->demand = 0;
            share->doubted_ns = governor->now_ns;
        }
    }
}
