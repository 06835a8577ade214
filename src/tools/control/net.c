/* `fairverbs net`: applies the intent of the virtual networks, shows it, and traces a request. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ipc/document.h"
#include "params/tenant_spec.h"
#include "tools/common/daemon_json.h"
#include "tools/common/json_fields.h"
#include "tools/common/operands.h"
#include "tools/common/subcommand.h"
#include "tools/control/commands.h"
#include "tools/control/net_attach.h"
#include "tools/control/net_output.h"

struct net_options {
    struct network_request request;
    bool is_dry_run, as_json;
    const char *transport, *protocol, *operation;
    uint64_t port;
    const char *operands[2];
};

OPTION_FLAG(set_dry_run, struct net_options, is_dry_run)
OPTION_FLAG(set_json, struct net_options, as_json)
OPTION_TEXT(set_transport, struct net_options, transport)
OPTION_TEXT(set_protocol, struct net_options, protocol)
OPTION_TEXT(set_operation, struct net_options, operation)

static int set_part(struct network_request *request, bool is_router, const char *text,
                    struct reason *reason)
{
    if (*request->network && request->is_router != is_router)
        return reason_set(reason, -EINVAL, "give --network or --router, and not both");
    request->is_router = is_router;
    return tenant_name_parse(text, request->network, reason);
}

static int set_network(void *options, const char *text, struct reason *reason)
{
    return set_part(&((struct net_options *)options)->request, false, text, reason);
}

static int set_router(void *options, const char *text, struct reason *reason)
{
    return set_part(&((struct net_options *)options)->request, true, text, reason);
}

static int set_port(void *options, const char *text, struct reason *reason)
{
    return options_parse_count(text, 1, UINT16_MAX, &((struct net_options *)options)->port, reason);
}

static int print_change(const json_t *answer)
{
    const json_t *changes = json_object_get(answer, "changes");
    json_t *line;
    size_t i;

    json_array_foreach (changes, i, line)
        puts(json_string_value(line));
    printf("%s revision %lld\n",
           !json_array_size(changes)    ? "nothing changes; the intent is at"
           : bool_at(answer, "dry_run") ? "nothing is applied; the intent stays at"
                                        : "applied as",
           integer_at(answer, "revision"));
    return 0;
}

static json_t *send_file(const struct net_options *options, struct reason *reason)
{
    const char *path = options->operands[0];
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct reason cause;
    char *text = NULL;
    size_t size;

    if (fd < 0) {
        reason_set(&cause, 0, "%s", strerror(errno));
    } else {
        text = document_read(fd, DOCUMENT_MAX_BYTES, &size, &cause);
        close(fd);
    }

    struct request request = {.type = REQUEST_NETWORK, .network = options->request};
    json_t *answer = text ? daemon_json_call(&request, text, size, &cause) : NULL;
    free(text);
    if (!answer)
        reason_set(reason, 0, "%.80s: %.318s", path, cause.text);
    json_object_set_new(answer, "dry_run", json_boolean(options->is_dry_run));
    return answer;
}

static const struct command_spec apply_command = {
    .name = "fairverbs net apply",
    .operands = "FILE",
    .summary =
        "Checks an intent whole, and puts all of it in force or none. '-' is standard input.",
    .example = "fairverbs net apply --dry-run intent.json",
    .options =
        (const struct option_spec[]){
            {"dry-run", NULL, "only show what would change", set_dry_run},
            {"network", "NAME", "the file has only the rules of this network, which you own",
             set_network},
            {"router", "NAME", "the file has ports, routes or rules of this router, which you own",
             set_router},
            {"json", NULL, "print JSON", set_json},
            {0},
        },
};

static int apply(int argc, char **argv)
{
    struct net_options options = {0};
    struct reason reason;

    enum options_outcome outcome =
        operands_parse(&apply_command, argc, argv, &options, options.operands, 1);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    options.request.action = options.is_dry_run ? NETWORK_TRY : NETWORK_APPLY;
    return net_print_answer(send_file(&options, &reason), options.as_json, print_change, &reason);
}

static const struct command_spec show_command = {
    .name = "fairverbs net show",
    .summary = "Shows the intent that this host runs, and where each endpoint is. A user sees the\n"
               "networks of their account.",
    .example = "fairverbs net show --json >intent.json",
    .options =
        (const struct option_spec[]){
            {"json", NULL, "print the intent with its revision, to edit and apply", set_json},
            {0},
        },
};

static int show(int argc, char **argv)
{
    struct net_options options = {0};
    struct reason reason;

    enum options_outcome outcome =
        operands_parse(&show_command, argc, argv, &options, options.operands, 0);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    json_t *answer = daemon_json_show(NETWORK_SHOW, &reason);
    if (answer && options.as_json) {
        json_t *intent = json_pack("{s:O}", "revision", json_object_get(answer, "revision"));

        json_object_update(intent, json_object_get(answer, "intent"));
        if (bool_at(intent, "partial"))
            log_line("warning: without etcd, this host knows only the networks that it carries");
        json_decref(answer);
        answer = intent;
    }
    return net_print_answer(answer, options.as_json, net_print_intent, &reason);
}

static const struct command_spec trace_command = {
    .name = "fairverbs net trace",
    .operands = "FROM TO",
    .summary = "Explains what becomes of a request from an endpoint to another, or to an address.",
    .example = "fairverbs net trace --operation write --port 7471 red-a red-b",
    .options =
        (const struct option_spec[]){
            {"transport", "NAME", "rc, uc or ud (default: rc)", set_transport},
            {"operation", "NAME", "send, write, read or atomic (default: send)", set_operation},
            {"protocol", "NAME", "tcp, udp, icmp or ud, in place of a transport", set_protocol},
            {"port", "N", "TO listens at this port (default: none)", set_port},
            {"json", NULL, "print JSON", set_json},
            {0},
        },
};

static int print_trace(const json_t *answer)
{
    json_t *step;
    size_t i;

    json_array_foreach (json_object_get(answer, "steps"), i, step)
        printf("%-12s %s\n", text_at(step, "stage"), text_at(step, "text"));
    printf("%-12s %s\n", "verdict", text_at(answer, "verdict"));
    return 0;
}

static int trace(int argc, char **argv)
{
    struct net_options options = {0};
    struct reason reason = {"give names in UTF-8"};

    enum options_outcome outcome =
        operands_parse(&trace_command, argc, argv, &options, options.operands, 2);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);

    json_t *query = json_pack("{s:s, s:s, s:s*, s:s*, s:s*, s:o*}", "from", options.operands[0],
                              "to", options.operands[1], "transport", options.transport, "protocol",
                              options.protocol, "operation", options.operation, "port",
                              options.port ? json_integer((json_int_t)options.port) : NULL);
    char *text = json_dumps(query, 0);
    struct request request = {.type = REQUEST_NETWORK, .network.action = NETWORK_TRACE};
    json_t *answer = text ? daemon_json_call(&request, text, strlen(text), &reason) : NULL;
    free(text);
    json_decref(query);
    return net_print_answer(answer, options.as_json, print_trace, &reason);
}

static const struct command_spec net_command = {
    .name = "fairverbs net",
    .operands = "COMMAND [OPTION]...",
    .summary = "Virtual networks on fv0. 'fairverbs net COMMAND --help' describes a command.\n\n"
               "  apply   put an intent, one network's rules or one router in force\n"
               "  show    show the networks, their endpoints, their rules and their routers\n"
               "  trace   explain what becomes of a request\n"
               "  attach  give a network namespace an endpoint's interface\n"
               "  detach  remove that interface",
    .example = "fairverbs net show",
    .options = (const struct option_spec[]){{0}},
};

int command_net(int argc, char **argv)
{
    static const struct subcommand actions[] = {{"apply", apply},       {"show", show},
                                                {"trace", trace},       {"attach", net_attach},
                                                {"detach", net_detach}, {0}};

    return subcommand_run(&net_command, "command", actions, argc, argv);
}
