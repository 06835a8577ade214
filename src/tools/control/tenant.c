/* `fairverbs tenant`: lists tenants, and sets their terms. */
#include "params/tenant_spec.h"
#include "params/terms.h"
#include "tools/control/commands.h"
#include "tools/control/terms_command.h"

static int set_account(void *options, const char *text, struct reason *reason)
{
    return account_name_parse(text, ((struct terms_options *)options)->request.account, reason);
}

static int set_name(struct terms_request *request, const char *text, struct reason *reason)
{
    return tenant_name_parse(text, request->tenant, reason);
}

static const struct terms_command command = {
    .noun = "tenant",
    .term_count = TENANT_TERM_COUNT,
    .list_request = REQUEST_LIST_TENANTS,
    .set_request = REQUEST_SET_TENANT,
    .list =
        {
            .name = "fairverbs tenant list",
            .summary =
                "Lists your tenants, or for an operator all, with the terms that are in force.",
            .example = "fairverbs tenant list --json",
            .options =
                (const struct option_spec[]){{"json", NULL, "print JSON", set_terms_json}, {0}},
        },
    .set =
        {
            .name = "fairverbs tenant set",
            .operands = "NAME",
            .summary =
                "Sets a running tenant, within its account's part. A value can also be 'none', or\n"
                "'default' to go back to what 'fairverbs run' gave it.",
            .example = "fairverbs tenant set backup --max-rate 2Gbit",
            .options =
                (const struct option_spec[]){
                    TENANT_TERMS(TERM_OPTION){
                        "account", "NAME", "whose tenant it is, if several have one of that name",
                        set_account},
                    {0},
                },
        },
    .set_name = set_name,
};

int command_tenant(int argc, char **argv)
{
    return terms_command_run(&command, argc, argv);
}
