/* Divides a port among accounts and then tenants, and corrects for what a device makes of it. */
#include "sched/epoch.h"

/* A tenant keeps its place for so many epochs after it was last hungry. */
#define CONTENTION_EPOCHS 4
/* With nobody to compare a tenant to, its correction returns to 1 by this factor an epoch. */
#define FORGETTING 1.25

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
            weight += max_u64(tenant_at(*link)->weight, 1);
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
            double weight = max_u64(tenant_at(link)->weight, 1);

            share->fraction = weight / (share_contends(governor, share) ? total : total + weight) /
                              (total ? accounts : accounts + 1);
        }
    }
}

/*
 * Each hungry tenant's correction follows the sum of its errors, so that shares come right on
 * average even where a device can only give too much or too little.
 */
void shares_correct(struct governor *governor, enum direction direction,
                    const struct feedback *feedback)
{
    double gain = feedback->gain * lesser((double)governor->span_ns / MILLISECOND, 1);
    double served = 0, fractions = 0;

    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        const struct share *share = &tenant->shares[direction];

        if (share->hungry) {
            served += share->served;
            fractions += share->fraction;
        }
    }
    list_for_each (tenant, &governor->tenants, struct governor_tenant, link) {
        struct share *share = &tenant->shares[direction];

        if (!share_contends(governor, share) || (share->hungry && share->fraction == fractions)) {
            share->correction =
                bounded(1, share->correction / FORGETTING, share->correction * FORGETTING);
        } else if (share->hungry && served) {
            double due = served * share->fraction / fractions;
            double half = bounded(gain * (1 - share->served / due), -1, 1) / 2;

            /* Nearly exp(2 * half): equal and opposite errors cancel. */
            share->correction = bounded(share->correction * (1 + half) / (1 - half),
                                        feedback->lowest, feedback->highest);
        }
    }
}

bool share_is_capped(const struct governor *governor, const struct governor_tenant *tenant,
                     const struct share *share)
{
    return tenant->max_rate_bps &&
           tenant->max_rate_bps < 8.0 * SECOND * meter_rate(governor) * share->fraction;
}
