/* `fairverbs account`: lists accounts, and lets an operator set their terms. */
#include <pwd.h>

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

/* An account may be set before it first connects, so a mistyped name can get only a warning. */
static void warn_if_unknown(const struct terms_request *request, const struct reply *reply)
{
    if (request->terms.given && !reply->number && !getpwnam(request->account))
        log_line("warning: no user or rule has the name '%s' yet; it is set all the same",
                 request->account);
}

static const struct terms_command command = {
    .noun = "account",
    .term_count = TERM_COUNT,
    .list_request = REQUEST_LIST_ACCOUNTS,
    .set_request = REQUEST_SET_ACCOUNT,
    .list =
        {
            .name = "fairverbs account list",
            .summary =
                "Lists your account, or for an operator all, with what each holds of its quotas.",
            .example = "fairverbs account list --json",
            .options =
                (const struct option_spec[]){
                    {"device", "NAME", "show what is held there (default: the most on any device)",
                     set_device},
                    {"json", NULL, "print JSON", set_terms_json},
                    {0},
                },
        },
    .set =
        {
            .name = "fairverbs account set",
            .operands = "NAME",
            .summary =
                "Sets an account, connected or not; for root and the daemon's owner. A value can\n"
                "also be 'none', or 'default' to go back to the configuration file.",
            .example = "fairverbs account set alice --weight 2 --min-rate 10Gbit --max-qp 4096",
            .options = (const struct option_spec[]){TERMS(TERM_OPTION){0}},
        },
    .set_name = set_name,
    .after_set = warn_if_unknown,
};

int command_account(int argc, char **argv)
{
    return terms_command_run(&command, argc, argv);
}
