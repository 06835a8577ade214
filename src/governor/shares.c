/*
 * Computes each tenant's fraction of the port, and corrects for devices that do not deliver it.
 *
 * Division. Only the tenants that were recently backlogged contend. The port is divided among the
 * accounts that have such a tenant, by weight and with minimum rates as floors (level.h). Each
 * account's part is divided among its contending tenants in the same way. For example, account A
 * has two tenants and account B has one, all of weight 1: the fractions are 1/4, 1/4 and 1/2. If
 * one of A's tenants stops, the other gets 1/2.
 *
 * Feedback. Equal windows do not always give equal rates, since a device favours a tenant with more
 * QPs or a nearer peer. So once per feedback interval, each tenant's service is compared with what
 * its fraction entitles it to, and its `correction` is multiplied by about exp(gain * relative
 * error). The corrections are then scaled so that the largest is 1. Feedback therefore only holds
 * back the favoured tenants, and the least favoured keeps its whole window.
 */
#include "governor/epoch.h"
#include "governor/level.h"

/* A tenant still contends for this many epochs after it was last backlogged. */
#define CONTENTION_EPOCHS 4
/*
 * Completions arrive in batches, so a feedback interval spans at least this long and this many
 * round trips.
 */
#define FEEDBACK_INTERVAL_NS MILLISECOND
#define FEEDBACK_INTERVAL_RTTS 8
/* The correction of a tenant that no longer contends returns to 1 by this factor per interval. */
#define CORRECTION_DECAY 1.25
/* While a tenant's excess stays above TOLERANCE, its gain grows, up to MAX_BOOST times. */
#define TOLERANCE 0.02
#define MAX_BOOST 16
/* Minimum rates take at most this fraction of the total, so that the other parties get a window. */
#define MAX_RESERVED 0.99

/* An account or a tenant, as its siblings see it. Its floor is a fraction of the port. */
struct share_party {
    double weight, floor;
    bool contends;
};

static struct share_party party_of(const struct governor *governor,
                                   const struct share_config *config, bool contends)
{
    double rate_bps = 8.0 * SECOND * meter_rate(governor);

    /*
     * The meter holds a peak, which a burst can push above the link's rate. That would shrink every
     * floor.
     */
    if (governor->settings.link_rate_bps)
        rate_bps = min_double(rate_bps, governor->settings.link_rate_bps);
    return (struct share_party){weight_of(config), config->min_rate_bps / rate_bps, contends};
}

static struct share_party tenant_party(const struct governor *governor, enum direction direction,
                                       const struct governor_tenant *tenant)
{
    return party_of(governor, &tenant->own, share_contends(governor, &tenant->shares[direction]));
}

static struct share_party account_party(const struct governor *governor, enum direction direction,
                                        struct account_run account)
{
    bool contends = false;

    for_each_tenant_of (tenant, account)
        contends |= share_contends(governor, &tenant->shares[direction]);
    return party_of(governor, &tenant_at(account.first)->of_account, contends);
}

/* How a part of the port is divided among the parties that contend for it. */
struct share_division {
    struct level level;
    double weights, floors;
    double floor_scale; /* Under 1 if the floors do not fit. */
};

static void division_start(struct share_division *division, double total)
{
    *division = (struct share_division){.floor_scale = 1};
    level_start(&division->level, LEVEL_FLOORS, total);
}

static void division_offer(struct share_division *division, struct share_party party)
{
    if (!party.contends)
        return;
    if (division->level.passes == 1) {
        division->weights += party.weight;
        division->floors += party.floor;
        if (division->floors > MAX_RESERVED * division->level.total)
            division->floor_scale = MAX_RESERVED * division->level.total / division->floors;
    }
    level_offer(&division->level, party.weight, party.floor * division->floor_scale);
}

static double division_part(const struct share_division *division, struct share_party party)
{
    double total = division->level.total;

    if (party.contends)
        return level_part(&division->level, party.weight, party.floor * division->floor_scale);
    return clamp_double(party.floor, total * party.weight / (division->weights + party.weight),
                        total);
}

static void divide_account(const struct governor *governor, enum direction direction,
                           struct account_run account, double fraction)
{
    struct share_division division;

    for (division_start(&division, fraction); level_refine(&division.level);) {
        for_each_tenant_of (tenant, account)
            division_offer(&division, tenant_party(governor, direction, tenant));
    }
    for_each_tenant_of (tenant, account)
        tenant->shares[direction].fraction =
            division_part(&division, tenant_party(governor, direction, tenant));
}

void shares_divide(struct governor *governor, enum direction direction)
{
    struct share_division division;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        if (tenant->shares[direction].backlogged)
            tenant->shares[direction].contends_until = governor->epoch + CONTENTION_EPOCHS;
    }
    for (division_start(&division, 1); level_refine(&division.level);) {
        for_each_account (account, governor)
            division_offer(&division, account_party(governor, direction, account));
    }
    for_each_account (account, governor)
        divide_account(governor, direction, account,
                       division_part(&division, account_party(governor, direction, account)));
}

/* Approximates exp(error). As with exp(), equal and opposite errors cancel exactly. */
static double factor_for(double error)
{
    double half = clamp_double(error, -1, 1) / 2;

    return (1 + half) / (1 - half);
}

/* Adds the last epoch to the feedback interval. Returns whether the interval is complete. */
static bool extend_interval(struct governor *governor, enum direction direction)
{
    double needed_ns = FEEDBACK_INTERVAL_NS;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct share *share = &tenant->shares[direction];

        share->interval_served += share->served * share->use_per_cost;
        share->paused |= !share->backlogged || !tenant->always_busy;
        if (share->backlogged)
            needed_ns = max_double(needed_ns, FEEDBACK_INTERVAL_RTTS * tenant->longest_base_ns);
    }
    governor->feedback_span_ns[direction] += governor->span_ns;
    return governor->feedback_span_ns[direction] >= needed_ns;
}

/*
 * Only a tenant that had work throughout the interval, and completed some, is a reference for the
 * others. Holding them down to a tenant that pauses or is stalled would leave the port idle.
 */
static bool is_reference(const struct share *share)
{
    return !share->exempt && !share->paused && share->interval_served;
}

/*
 * The service that a fraction of 1 would have had in this interval. Zero if no tenant is a
 * reference.
 */
static double find_reference(const struct governor *governor, enum direction direction)
{
    double served = 0, fractions = 0;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        const struct share *share = &tenant->shares[direction];

        if (is_reference(share)) {
            served += share->interval_served;
            fractions += share->fraction;
        }
    }
    return served ? served / fractions : 0;
}

/*
 * Over part of its range a correction has no effect on the device. To cross that part quickly, the
 * gain grows while a tenant's excess lasts.
 */
static void correct(struct share *share, double reference, double gain)
{
    double error = 1 - share->interval_served / (reference * share->fraction);

    share->excesses = error < -TOLERANCE ? share->excesses + 1 : 0;
    share->correction *=
        factor_for(gain * error * clamp_double(share->excesses - 2.0, 1, MAX_BOOST));
}

/*
 * A correction integrates its errors, so that shares are right on average even on a device that can
 * only give a tenant too much or too little.
 */
void shares_correct(struct governor *governor, enum direction direction,
                    const struct feedback *feedback)
{
    if (!extend_interval(governor, direction))
        return;

    double reference = find_reference(governor, direction), highest = 1 / CORRECTION_DECAY;
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct share *share = &tenant->shares[direction];

        if (reference && share_contends(governor, share))
            correct(share, reference, feedback->gain);
        if (is_reference(share))
            highest = max_double(highest, share->correction);
    }
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct share *share = &tenant->shares[direction];
        double factor = share_contends(governor, share) ? 1 / highest : CORRECTION_DECAY;

        share->correction =
            share->exempt ? 1 : clamp_double(share->correction * factor, feedback->lowest, 1);
        share->interval_served = 0;
        share->paused = false;
    }
    governor->feedback_span_ns[direction] = 0;
}

bool share_is_capped(const struct governor *governor, const struct governor_tenant *tenant,
                     const struct share *share)
{
    double share_per_s = SECOND * meter_rate(governor) * share->fraction;

    return (tenant->caps[CAP_BITS] && tenant->caps[CAP_BITS] < 8 * share_per_s) ||
           (tenant->caps[CAP_MESSAGES] &&
            tenant->caps[CAP_MESSAGES] * (tenant->request_bytes + COST_PER_REQUEST) < share_per_s);
}
