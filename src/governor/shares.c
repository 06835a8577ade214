/* Divides a port among accounts and then tenants, and corrects for what a device makes of it. */
#include "governor/epoch.h"
#include "governor/level.h"

/* A tenant keeps its place for so many epochs after it was last hungry. */
#define CONTENTION_EPOCHS 4
/* Service comes in lumps, so it is judged over this long, and over several round trips. */
#define TRIAL_NS MILLISECOND
#define TRIAL_RTTS 8
/* A correction that is no longer called for returns to 1 by this factor a trial. */
#define FORGETTING 1.25
/* An excess of this much, trial after trial, multiplies the gain up to so many times. */
#define TOLERANCE 0.02
#define LARGEST_BOOST 16
/* Minimums never take so much of what they divide that the rest have no window at all. */
#define MOST_RESERVED 0.99

/* An account or a tenant, as its siblings see it. Its floor is a fraction of the port. */
struct share_holder {
    double weight, floor;
    bool contends;
};

static struct share_holder party_of(const struct governor *governor,
                                    const struct share_config *allotment, bool contends)
{
    double rate_bps = 8.0 * SECOND * meter_rate(governor);

    /* The meter keeps the best that it has seen, and a burst would shrink every floor. */
    if (governor->settings.link_rate_bps)
        rate_bps = lesser(rate_bps, governor->settings.link_rate_bps);
    return (struct share_holder){weight_of(allotment), allotment->min_rate_bps / rate_bps,
                                 contends};
}

static struct share_holder tenant_party(const struct governor *governor, enum direction direction,
                                        const struct governor_tenant *tenant)
{
    return party_of(governor, &tenant->own, share_contends(governor, &tenant->shares[direction]));
}

static struct share_holder account_party(const struct governor *governor, enum direction direction,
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

static void division_offer(struct share_division *division, struct share_holder party)
{
    if (!party.contends)
        return;
    if (division->level.passes == 1) {
        division->weights += party.weight;
        division->floors += party.floor;
        if (division->floors > MOST_RESERVED * division->level.total)
            division->floor_scale = MOST_RESERVED * division->level.total / division->floors;
    }
    level_offer(&division->level, party.weight, party.floor * division->floor_scale);
}

static double division_part(const struct share_division *division, struct share_holder party)
{
    double total = division->level.total;

    if (party.contends)
        return level_part(&division->level, party.weight, party.floor * division->floor_scale);
    return bounded(party.floor, total * party.weight / (division->weights + party.weight), total);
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
        if (tenant->shares[direction].hungry)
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

/* Nearly exp(error), so that equal and opposite errors cancel. */
static double factor_for(double error)
{
    double half = bounded(error, -1, 1) / 2;

    return (1 + half) / (1 - half);
}

/* Adds the epoch to each share's trial. Returns whether the trial is long enough to judge. */
static bool extend_trial(struct governor *governor, enum direction direction)
{
    double needed_ns = TRIAL_NS;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct share *share = &tenant->shares[direction];

        share->trial_served += share->served;
        share->paused |= !share->hungry || !tenant->backlogged;
        if (share->hungry)
            needed_ns = greater(needed_ns, TRIAL_RTTS * tenant->longest_base_ns);
    }
    governor->trial_ns[direction] += governor->span_ns;
    return governor->trial_ns[direction] >= needed_ns;
}

/*
 * Only a tenant that had work all through the trial, and moved it, sets the standard. Holding the
 * rest down to one that pauses or is stalled would leave the port idle.
 */
static bool sets_standard(const struct share *share)
{
    return !share->exempt && !share->paused && share->trial_served;
}

/* What a fraction of 1 would have been served; zero if nobody can tell. */
static double find_standard(const struct governor *governor, enum direction direction)
{
    double served = 0, fractions = 0;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        const struct share *share = &tenant->shares[direction];

        if (sets_standard(share)) {
            served += share->trial_served;
            fractions += share->fraction;
        }
    }
    return served ? served / fractions : 0;
}

/* Part of the range of a correction changes nothing, so a lasting excess is met ever harder. */
static void correct(struct share *share, double standard, double gain)
{
    double error = 1 - share->trial_served / (standard * share->fraction);

    share->excesses = error < -TOLERANCE ? share->excesses + 1 : 0;
    share->correction *=
        factor_for(gain * error * bounded(share->excesses - 2.0, 1, LARGEST_BOOST));
}

/*
 * A correction follows the sum of its errors, so that shares come right on average even where a
 * device can only give too much or too little.
 */
void shares_correct(struct governor *governor, enum direction direction,
                    const struct feedback *feedback)
{
    if (!extend_trial(governor, direction))
        return;

    double standard = find_standard(governor, direction), highest = 1 / FORGETTING;
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct share *share = &tenant->shares[direction];

        if (standard && share_contends(governor, share))
            correct(share, standard, feedback->gain);
        if (sets_standard(share))
            highest = greater(highest, share->correction);
    }
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct share *share = &tenant->shares[direction];
        double factor = share_contends(governor, share) ? 1 / highest : FORGETTING;

        share->correction =
            share->exempt ? 1 : bounded(share->correction * factor, feedback->lowest, 1);
        share->trial_served = 0;
        share->paused = false;
    }
    governor->trial_ns[direction] = 0;
}

bool share_is_capped(const struct governor *governor, const struct governor_tenant *tenant,
                     const struct share *share)
{
    double share_per_s = SECOND * meter_rate(governor) * share->fraction;

    return (tenant->caps[CAP_BITS] && tenant->caps[CAP_BITS] < 8 * share_per_s) ||
           (tenant->caps[CAP_MESSAGES] &&
            tenant->caps[CAP_MESSAGES] * (tenant->request_bytes + COST_PER_REQUEST) < share_per_s);
}
