#include "host/policy/minimums.h"

#include "params/terms.h"

typedef int account_visitor(const struct registry *registry, const char *account, void *argument);

static bool has_minimum(const struct terms *terms)
{
    return terms->values[TERM_MIN_RATE];
}

/*
 * Returns whether one of the first `end` sections, or an override before `last`, gives the account
 * a minimum. With `last` NULL, no override is considered.
 */
static bool was_visited(const struct registry *registry, const char *account, size_t end,
                        const struct override *last)
{
    const struct account_section *sections = registry->settings->rulebook.sections;

    for (size_t i = 0; i < end; i++) {
        if (has_minimum(&sections[i].terms) && strcmp(sections[i].name, account) == 0)
            return true;
    }
    list_for_each (override, &registry->overrides, struct override, link) {
        if (!last || override == last)
            break;
        if (has_minimum(&override->by_operator) && strcmp(override->subject.account, account) == 0)
            return true;
    }
    return false;
}

static bool is_in_intent(const struct registry *registry, const char *account)
{
    return net_find_account(registry->intent_table, account);
}

/*
 * Calls `visit` once for each account that may have a minimum in the intent, the configuration file
 * or an override. Stops at the first error.
 */
static int visit_accounts(const struct registry *registry, account_visitor *visit, void *argument)
{
    const struct rulebook *rulebook = &registry->settings->rulebook;
    int error = 0;

    for (size_t i = 0;
         !error && registry->intent_table && i < registry->intent_table->account_count; i++)
        error = visit(registry, registry->intent_table->accounts[i].name, argument);
    for (size_t i = 0; !error && i < rulebook->count; i++) {
        const struct account_section *section = &rulebook->sections[i];

        if (has_minimum(&section->terms) && !is_in_intent(registry, section->name) &&
            !was_visited(registry, section->name, i, NULL))
            error = visit(registry, section->name, argument);
    }
    list_for_each (override, &registry->overrides, struct override, link) {
        if (!error && has_minimum(&override->by_operator) &&
            !is_in_intent(registry, override->subject.account) &&
            !was_visited(registry, override->subject.account, rulebook->count, override))
            error = visit(registry, override->subject.account, argument);
    }
    return error;
}

static int add_minimum(const struct registry *registry, const char *account, void *total_bps)
{
    *(uint64_t *)total_bps += registry_reserved_bps(registry, account);
    return 0;
}

uint64_t minimums_total_bps(const struct registry *registry)
{
    uint64_t total_bps = 0;

    visit_accounts(registry, add_minimum, &total_bps);
    return total_bps;
}

uint64_t minimums_capacity_bps(const struct registry *registry)
{
    uint64_t known_bps = settings_slowest_port_bps(registry->settings);

    return known_bps || !registry->nic->port_count ? known_bps
                                                   : registry->nic->ports[0].capacity_bps;
}

static int check_account(const struct registry *registry, const char *account, void *reason)
{
    struct terms terms = registry_account_terms(registry, account);

    terms.values[TERM_MIN_RATE] = registry_reserved_bps(registry, account);
    return terms_check_minimum(&terms, account, reason);
}

int minimums_check(const struct registry *registry, uint64_t old_total_bps, struct reason *reason)
{
    uint64_t total_bps = minimums_total_bps(registry);
    int error = visit_accounts(registry, check_account, reason);

    if (error || total_bps <= old_total_bps)
        return error;
    return terms_check_total(total_bps, minimums_capacity_bps(registry), reason);
}
