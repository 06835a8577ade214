#include "host/policy/account_check.h"

#include <stdlib.h>

#include "host/identity/user.h"

static bool is_bound(const struct registry *registry, const char *account)
{
    list_for_each (binding, &registry->bindings, struct tenant_binding, link) {
        if (strcmp(binding->file.account, account) == 0)
            return true;
    }
    return false;
}

static bool is_connected(const struct registry *registry, const char *name)
{
    list_for_each (account, &registry->accounts, struct account, link) {
        if (strcmp(account->name, name) == 0)
            return true;
    }
    return false;
}

/* A user has the account of that name only where no rule assigns another account. */
static bool warn_of_rule(const struct rulebook *rulebook, const struct user *user,
                         struct reason *warning)
{
    struct identity identity = {user->uid, user->gids, user->gid_count, "", user->uid};
    const struct account_section *rule = rulebook_find_possible_rule(rulebook, &identity);

    if (rule)
        reason_set(warning, 0,
                   "these terms miss the processes of user '%s'%s%s, which the rule on line %d "
                   "puts in account '%s'",
                   user->name, *rule->cgroup ? " in cgroup " : "", rule->cgroup, rule->line_number,
                   rule->name);
    return rule;
}

bool account_check_warns(struct registry *registry, const char *account, struct reason *warning)
{
    const struct rulebook *rulebook = &registry->settings->rulebook;
    struct user user = {0};
    bool is_user = user_find_by_name(&user, account) == 0, warns;

    pthread_mutex_lock(&registry->lock);
    if (rulebook_can_assign(rulebook, account) || is_bound(registry, account))
        warns = false;
    else if (is_user)
        warns = warn_of_rule(rulebook, &user, warning);
    else if ((warns = !is_connected(registry, account)))
        reason_set(warning, 0, "no user, rule or binding puts a process in account '%s' yet",
                   account);
    pthread_mutex_unlock(&registry->lock);
    free(user.gids);
    return warns;
}
