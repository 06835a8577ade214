/* `fairverbs account`: lists accounts, and lets an operator set and remove their terms. */
#include "params/terms.h"
#include "sysfs/devices.h"
#include "tools/control/commands.h"
#include "tools/control/terms_command.h"

static int set_device(void *options, const char *text, struct reason *reason)
{
    return device_name_parse(text, ((struct terms_options *)options)->device, reason);
}

static int set_name(struct terms_request *request, const char *text, struct reason *reason)
{
    return account_name_parse(text, request->account, reason);
}

static int set(const struct terms_options *options, struct reason *reason)
{
    return terms_command_ask(REQUEST_SET_ACCOUNT, options, reason);
}

static int remove_terms(const struct terms_options *options, struct reason *reason)
{
    return terms_command_ask(REQUEST_REMOVE_ACCOUNT, options, reason);
}

static const struct terms_action actions[] = {
    {
        .spec.name = "fairverbs account set",
        .spec.operands = "NAME",
        .spec.summary =
            "Sets an account, connected or not; for root and the daemon's owner. A value can\n"
            "also be 'none', or 'default' to go back to the configuration file.",
        .spec.example = "fairverbs account set alice --weight 2 --min-rate 10Gbit --max-qp 4096",
        .spec.options = (const struct option_spec[]){TERMS(TERM_OPTION){0}},
        .run = set,
        .needs_term = true,
    },
    {
        .spec.name = "fairverbs account remove",
        .spec.operands = "NAME",
        .spec.summary =
            "Removes all that commands have set for an account and its tenants. It is for\n"
            "root and the daemon's owner. The account's programs keep running.",
        .spec.example = "fairverbs account remove alice",
        .spec.options = (const struct option_spec[]){{0}},
        .run = remove_terms,
    },
    {.run = NULL},
};

static const struct terms_command command = {
    .noun = "account",
    .list_request = REQUEST_LIST_ACCOUNTS,
    .list.name = "fairverbs account list",
    .list.summary =
        "Lists your account, or for an operator all, with what each holds of its quotas.",
    .list.example = "fairverbs account list --json",
    .list.options =
        (const struct option_spec[]){
            {"device", "NAME", "show what is held there (default: the most on any device)",
             set_device},
            {"json", NULL, "print JSON", set_terms_json},
            {0},
        },
    .actions = actions,
    .set_name = set_name,
};

int command_account(int argc, char **argv)
{
    return terms_command_run(&command, argc, argv);
}
