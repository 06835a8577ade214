/* `fairverbs tenant`: lists tenants, sets their terms, and binds them to cgroups. */
#include "params/tenant_spec.h"
#include "params/terms.h"
#include "tools/control/binding.h"
#include "tools/control/commands.h"

static int set_account(void *options, const char *text, struct reason *reason)
{
    return account_name_parse(text, ((struct terms_options *)options)->request.account, reason);
}

static int set_name(struct terms_request *request, const char *text, struct reason *reason)
{
    return tenant_name_parse(text, request->tenant, reason);
}

static int set_cgroup(void *options, const char *text, struct reason *reason)
{
    return cgroup_pattern_parse(text, ((struct terms_options *)options)->cgroup, reason);
}

static int set(const struct terms_options *options, struct reason *reason)
{
    return terms_command_ask(REQUEST_SET_TENANT, options, reason);
}

static int remove_terms(const struct terms_options *options, struct reason *reason)
{
    return terms_command_ask(REQUEST_REMOVE_TENANT, options, reason);
}

// clang-format off
#define ACCOUNT_OPTION \
    {"account", "NAME", "whose tenant it is, if several have one of that name", set_account}
// clang-format on

static const struct terms_action actions[] = {
    {
        .spec.name = "fairverbs tenant set",
        .spec.operands = "NAME",
        .spec.summary =
            "Sets a running tenant, within its account's part. A value can also be 'none', or\n"
            "'default' to go back to what 'fairverbs run' or the tenant's binding gave it.",
        .spec.example = "fairverbs tenant set backup --max-rate 2Gbit",
        .spec.options = (const struct option_spec[]){TENANT_TERMS(TERM_OPTION) ACCOUNT_OPTION, {0}},
        .run = set,
        .needs_term = true,
    },
    {
        .spec.name = "fairverbs tenant remove",
        .spec.operands = "NAME",
        .spec.summary =
            "Removes all that 'tenant set' has set for a tenant. Its programs keep running.",
        .spec.example = "fairverbs tenant remove backup",
        .spec.options = (const struct option_spec[]){ACCOUNT_OPTION, {0}},
        .run = remove_terms,
    },
    {
        .spec.name = "fairverbs tenant bind",
        .spec.operands = "NAME",
        .spec.summary =
            "Makes a cgroup a tenant that its processes cannot leave. It is for root and the\n"
            "daemon's owner, and needs no running daemon. Binding a name again changes only\n"
            "what the options give.",
        .spec.example = "fairverbs tenant bind db --cgroup /system.slice/db.service --weight 3",
        .spec.options =
            (const struct option_spec[]){
                {"cgroup", "PATH", "the cgroup, as /proc/PID/cgroup shows it", set_cgroup},
                {"account", "NAME", "its account (default: that of its first process)",
                 set_account},
                {"weight", "N", "its weight in its account, from 1 to 1000", set_term_WEIGHT},
                {"max-rate", "RATE", "the most that it may move on each port", set_term_MAX_RATE},
                {"max-message-rate", "N", "the most requests a second", set_term_MAX_MESSAGE_RATE},
                {"class", "CLASS", "pin the class: latency, rate or bulk", set_term_CLASS},
                {0},
            },
        .run = binding_add,
    },
    {
        .spec.name = "fairverbs tenant unbind",
        .spec.operands = "NAME",
        .spec.summary =
            "Ends a bound tenant, with all its terms. The daemon logs the tenant's totals.",
        .spec.example = "fairverbs tenant unbind db",
        .spec.options = (const struct option_spec[]){{0}},
        .run = binding_remove,
    },
    {.run = NULL},
};

static const struct terms_command command = {
    .noun = "tenant",
    .list_request = REQUEST_LIST_TENANTS,
    .list.name = "fairverbs tenant list",
    .list.summary = "Lists your tenants, or for an operator all, with the terms that are in force.",
    .list.example = "fairverbs tenant list --json",
    .list.options = (const struct option_spec[]){{"json", NULL, "print JSON", set_terms_json}, {0}},
    .actions = actions,
    .set_name = set_name,
};

int command_tenant(int argc, char **argv)
{
    return terms_command_run(&command, argc, argv);
}
