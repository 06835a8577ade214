/* Divides a port among accounts and then tenants, and corrects for what a device makes of it. */
#include "sched/epoch.h"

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

static struct governor_tenant *tenant_at(struct list *link)
{
    return container_of(link, struct governor_tenant, link);
}

/* An insertion sort, since accounts seldom change. */
void shares_group_accounts(struct governor *governor)
{
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct list *place = tenant->link.previous;

        while (place != &governor->tenants && tenant_at(place)->account > tenant->account)
            place = place->previous;
        list_remove(&tenant->link);
        list_prepend(place, &tenant->link);
    }
}

/* Returns the contending weight of the account that starts at `*link`, and steps past it. */
static double weigh_account(struct governor *governor, enum direction direction, struct list **link)
{
    uint64_t account = tenant_at(*link)->account;
    double weight = 0;

    for (; *link != &governor->tenants && tenant_at(*link)->account == account;
         *link = (*link)->next) {
        if (share_contends(governor, &tenant_at(*link)->shares[direction]))
            weight += max_u64(tenant_at(*link)->own.weight, 1);
    }
    return weight;
}

void shares_divide(struct governor *governor, enum direction direction)
{
    double accounts = 0;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        if (tenant->shares[direction].hungry)
            tenant->shares[direction].contends_until = governor->epoch + CONTENTION_EPOCHS;
    }
    for (struct list *link = governor->tenants.next; link != &governor->tenants;)
        accounts += weigh_account(governor, direction, &link) > 0;
    for (struct list *link = governor->tenants.next, *end = link; link != &governor->tenants;) {
        double total = weigh_account(governor, direction, &end);

        for (; link != end; link = link->next) {
            struct share *share = &tenant_at(link)->shares[direction];
            double weight = max_u64(tenant_at(link)->own.weight, 1);

            share->fraction = weight / (share_contends(governor, share) ? total : total + weight) /
                              (total ? accounts : accounts + 1);
        }
    }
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
    return tenant->own.max_rate_bps &&
           tenant->own.max_rate_bps < 8.0 * SECOND * meter_rate(governor) * share->fraction;
}
