/* `fairverbs fault`: injects a fault into one of the user's own tenants. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/units.h"
#include "config/options.h"
#include "ipc/client.h"
#include "params/tenant_spec.h"
#include "sysfs/devices.h"
#include "tools/control/commands.h"

struct fault_options {
    struct fault_request request;
    bool has_verb, has_chance, has_seed;
};

static struct fault *fault_of(void *options)
{
    return &((struct fault_options *)options)->request.fault;
}

static const char *without_prefix(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

static int set_tenant(void *options, const char *text, struct reason *reason)
{
    return tenant_name_parse(text, ((struct fault_options *)options)->request.tenant, reason);
}

static int set_device(void *options, const char *text, struct reason *reason)
{
    return device_name_parse(text, ((struct fault_options *)options)->request.device, reason);
}

static int set_verb(void *options, const char *text, struct reason *reason)
{
#define X(name) #name,
    static const char *const names[] = {FAULT_VERBS(X)};
#undef X

    for (uint32_t verb = 0; verb < VERB_COUNT; verb++) {
        if (strcasecmp(without_prefix(text, "ibv_"), names[verb]) == 0) {
            fault_of(options)->subject = verb;
            ((struct fault_options *)options)->has_verb = true;
            return 0;
        }
    }
    return reason_set(reason, -EINVAL, "give a verb that 'fairverbs fault call --help' lists");
}

static int set_errno(void *options, const char *text, struct reason *reason)
{
    for (int error = 1; error <= FAULT_LARGEST_ERRNO; error++) {
        const char *name = strerrorname_np(error);

        if (name && strcasecmp(text, name) == 0) {
            fault_of(options)->effect = error;
            return 0;
        }
    }
    return reason_set(reason, -EINVAL, "give the name of an error, such as ENOMEM or EINVAL");
}

// clang-format off
#define STATUSES(X) \
    X(LOC_LEN_ERR) X(LOC_QP_OP_ERR) X(LOC_PROT_ERR) X(WR_FLUSH_ERR) X(MW_BIND_ERR) \
    X(BAD_RESP_ERR) X(LOC_ACCESS_ERR) X(REM_INV_REQ_ERR) X(REM_ACCESS_ERR) X(REM_OP_ERR) \
    X(RETRY_EXC_ERR) X(RNR_RETRY_EXC_ERR) X(REM_ABORT_ERR) X(FATAL_ERR) X(RESP_TIMEOUT_ERR) \
    X(GENERAL_ERR)
// clang-format on

static int set_status(void *options, const char *text, struct reason *reason)
{
#define X(name) [IBV_WC_##name] = #name,
    static const char *const names[] = {STATUSES(X)};
#undef X

    for (size_t status = 0; status < ARRAY_SIZE(names); status++) {
        if (names[status] && strcasecmp(without_prefix(text, "IBV_WC_"), names[status]) == 0) {
            fault_of(options)->effect = status;
            return 0;
        }
    }
    return reason_set(reason, -EINVAL,
                      "give a status that 'fairverbs fault complete --help' lists");
}

static int set_time(void *options, const char *text, struct reason *reason)
{
    if (units_parse_time(text, 1, FAULT_LONGEST_DELAY_NS, &fault_of(options)->effect))
        return reason_set(reason, -EINVAL, "give a time of up to 60s, such as 200us or 1.5ms");
    return 0;
}

static int set_qp(void *options, const char *text, struct reason *reason)
{
    uint64_t number;

    if (units_parse_number(text, 1, 0xffffff, &number))
        return reason_set(reason, -EINVAL, "give a QP's number, such as 17 or 0x000011");
    fault_of(options)->subject = number;
    return 0;
}

static int set_nth(void *options, const char *text, struct reason *reason)
{
    if (units_parse_count(text, 1, UINT64_MAX, &fault_of(options)->trigger.nth))
        return reason_set(reason, -EINVAL, "give a whole number, from 1 for the next");
    return 0;
}

static int set_probability(void *options, const char *text, struct reason *reason)
{
    char *end;
    double probability = strtod(text, &end);

    if (*end || !(probability > 0 && probability <= 1))
        return reason_set(reason, -EINVAL, "give a number above 0 and up to 1, such as 0.01");
    fault_of(options)->trigger.chance = max_u64(probability * (double)FAULT_ALWAYS, 1);
    ((struct fault_options *)options)->has_chance = true;
    return 0;
}

static int set_seed(void *options, const char *text, struct reason *reason)
{
    if (units_parse_count(text, 0, UINT64_MAX, &fault_of(options)->trigger.seed))
        return reason_set(reason, -EINVAL, "give a whole number");
    ((struct fault_options *)options)->has_seed = true;
    return 0;
}

// clang-format off
#define OPTIONS(...) (const struct option_spec[]){ \
    __VA_ARGS__ \
    {"tenant", "NAME", "one of your tenants (default: that of the enclosing run)", set_tenant}, \
    {"device", "NAME", "only on this device (default: on every software device)", set_device}, \
    {0}}
#define TRIGGERS(default) \
    {"nth", "N", "strike only the Nth from now (default: " default ")", set_nth}, \
    {"probability", "P", "strike each with this probability, from now on", set_probability}, \
    {"seed", "N", "decides which ones those are (default: 0)", set_seed},
#define X(name) " " #name

static const struct {
    const char *name;
    struct fault defaults;
    struct command_spec command;
} actions[] = {
    {"call", {FAULT_CALL, .effect = ENOMEM, .trigger.nth = 1}, {
        .name = "fairverbs fault call",
        .summary = "Makes a verb fail, and do nothing.\nThe verbs are" FAULT_VERBS(X) ".",
        .example = "fairverbs fault call --tenant db --verb ibv_reg_mr --nth 3",
        .options = OPTIONS({"verb", "NAME", "the verb, with or without ibv_", set_verb},
                           {"errno", "NAME", "its error (default: ENOMEM)", set_errno},
                           TRIGGERS("the next"))}},
    {"complete", {FAULT_COMPLETE, .effect = IBV_WC_RETRY_EXC_ERR, .trigger.nth = 1}, {
        .name = "fairverbs fault complete",
        .summary = "Completes a send request in error, which also fails its QP.\n"
                   "The statuses are" STATUSES(X) ".",
        .example = "fairverbs fault complete --tenant db --probability 0.001 --seed 7",
        .options = OPTIONS({"status", "NAME", "its status (default: RETRY_EXC_ERR)", set_status},
                           TRIGGERS("the next"))}},
    {"delay", {FAULT_DELAY, .trigger.chance = FAULT_ALWAYS}, {
        .name = "fairverbs fault delay",
        .summary = "Holds send requests back, and with them those that follow on their QPs.",
        .example = "fairverbs fault delay --tenant db --time 5ms --probability 0.01",
        .options = OPTIONS({"time", "TIME", "for so long, such as 200us", set_time},
                           TRIGGERS("every one"))}},
    {"loss", {FAULT_LOSS, .effect = true, .trigger.nth = 1}, {
        .name = "fairverbs fault loss",
        .summary = "Loses packets that the tenant sends or is sent.",
        .example = "fairverbs fault loss --tenant db --probability 0.01 --seed 7",
        .options = OPTIONS(TRIGGERS("the next"))}},
    {"duplicate", {FAULT_DUPLICATE, .effect = true, .trigger.nth = 1}, {
        .name = "fairverbs fault duplicate",
        .summary = "Doubles packets that the tenant sends or is sent.",
        .example = "fairverbs fault duplicate --tenant db --probability 0.01",
        .options = OPTIONS(TRIGGERS("the next"))}},
    {"reorder", {FAULT_REORDER, .effect = true, .trigger.nth = 1}, {
        .name = "fairverbs fault reorder",
        .summary = "Lets packets that the tenant sends or is sent be overtaken by the next.",
        .example = "fairverbs fault reorder --tenant db --nth 3",
        .options = OPTIONS(TRIGGERS("the next"))}},
    {"break", {.action = FAULT_BREAK}, {
        .name = "fairverbs fault break",
        .summary = "Moves QPs to the error state, with a fatal event.",
        .example = "fairverbs fault break --tenant db --qp 0x000011",
        .options = OPTIONS({"qp", "NUMBER", "only this QP (default: all)", set_qp},)}},
    {"port-down", {.action = FAULT_PORT_DOWN}, {
        .name = "fairverbs fault port-down",
        .summary = "Takes the port down, for this tenant alone.",
        .example = "fairverbs fault port-down --tenant db --device fv1",
        .options = OPTIONS()}},
    {"port-up", {.action = FAULT_PORT_UP}, {
        .name = "fairverbs fault port-up",
        .summary = "Brings the port back.",
        .example = "fairverbs fault port-up --tenant db --device fv1",
        .options = OPTIONS()}},
    {"clear", {.action = FAULT_CLEAR}, {
        .name = "fairverbs fault clear",
        .summary = "Withdraws every fault, and brings the port back.",
        .example = "fairverbs fault clear --tenant db",
        .options = OPTIONS()}},
};
#undef X
// clang-format on

static void print_help(void)
{
    printf("Usage: fairverbs fault ACTION [OPTION]...\n\n"
           "Injects a fault into one of your own tenants, on a software device.\n\n");
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
        const char *summary = actions[i].command.summary;

        printf("  %-10s %.*s\n", actions[i].name, (int)strcspn(summary, "\n"), summary);
    }
    printf("\n'fairverbs fault ACTION --help' describes an action.\n\nExample:\n  %s\n",
           actions[0].command.example);
}

/* Checks that the options are consistent, and fills in the default trigger and tenant. */
static int finish_options(struct fault_options *options, struct fault_trigger default_trigger,
                          struct reason *reason)
{
    struct fault *fault = &options->request.fault;
    struct tenant_spec enclosing;

    if (fault->action == FAULT_CALL && !options->has_verb)
        return reason_set(reason, -EINVAL, "say which verb is to fail, with --verb");
    if (fault->action == FAULT_DELAY && !fault->effect)
        return reason_set(reason, -EINVAL, "say how long the delay is, with --time");
    if (fault->trigger.nth && options->has_chance)
        return reason_set(reason, -EINVAL, "give --nth or --probability, not both");
    if (options->has_seed && !options->has_chance)
        return reason_set(reason, -EINVAL, "--seed decides nothing without --probability");
    if (!fault->trigger.nth && !options->has_chance)
        fault->trigger = default_trigger;
    if (*options->request.tenant)
        return 0;
    if (!tenant_spec_is_exported())
        return reason_set(reason, -EINVAL, "name a tenant with --tenant, or use this inside a run");
    if (tenant_spec_import(&enclosing, reason))
        return -EINVAL;
    memcpy(options->request.tenant, enclosing.name, sizeof(enclosing.name));
    options->request.run_id = enclosing.run_id;
    return 0;
}

static int send_fault(const struct fault_options *options, struct reason *reason)
{
    struct request request = {.type = REQUEST_FAULT, .fault = options->request};
    struct reply reply;
    int socket = client_connect(reason);

    if (socket < 0)
        return socket;

    int error = client_ask(socket, &request, &reply, reason);
    close(socket);
    return error;
}

static int run_action(size_t index, int argc, char **argv)
{
    struct fault_options options = {.request.fault = actions[index].defaults};
    struct reason reason;

    options.request.fault.trigger = (struct fault_trigger){0};

    enum options_outcome outcome =
        options_parse(&actions[index].command, argc, argv, &options, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    int status = finish_options(&options, actions[index].defaults.trigger, &reason) ? EXIT_USAGE
                 : send_fault(&options, &reason)                                    ? EXIT_FAILURE
                                                                                    : EXIT_SUCCESS;
    if (status)
        log_line("%s", reason.text);
    return status;
}

int command_fault(int argc, char **argv)
{
    if (argc < 2) {
        log_line("the action is missing; see 'fairverbs fault --help'");
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_help();
        return 0;
    }
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
        if (strcmp(argv[1], actions[i].name) == 0)
            return run_action(i, argc - 1, argv + 1);
    }
    log_line("unknown action '%.100s'; see 'fairverbs fault --help'", argv[1]);
    return EXIT_USAGE;
}
