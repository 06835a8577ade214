#include "tools/control/terms_command.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "ipc/client.h"
#include "params/terms.h"
#include "tools/control/terms_listing.h"

/* Each option removes the term's override. Any value but "default" then sets a new override. */
static int set_term(struct terms_request *request, enum term term, const char *text,
                    struct reason *reason)
{
    request->terms.withdrawn |= UINT32_C(1) << term;
    terms_withdraw(&request->terms, UINT64_C(1) << term);
    return strcasecmp(text, "default") == 0 ? 0 : terms_parse(&request->terms, term, text, reason);
}

#define X(name, ...)                                                                             \
    int set_term_##name(void *options, const char *text, struct reason *reason)                  \
    {                                                                                            \
        return set_term(&((struct terms_options *)options)->request, TERM_##name, text, reason); \
    }
TERMS(X)
#undef X

int set_terms_json(void *options, const char *text, struct reason *reason)
{
    (void)text, (void)reason;
    ((struct terms_options *)options)->as_json = true;
    return 0;
}

static int compare_rows(const void *first, const void *second)
{
    const struct terms_row *a = first, *b = second;
    int by_account = strcmp(a->account, b->account);

    return by_account ? by_account : strcmp(a->tenant, b->tenant);
}

static int read_rows(int socket, const struct request *request, struct terms_listing *listing,
                     struct reason *reason)
{
    struct reply reply;
    int error = client_ask(socket, request, &reply, reason);

    if (error)
        return error;
    listing->count = reply.number;
    listing->rows = calloc(reply.number + 1, sizeof(*listing->rows));
    error = listing->rows ? 0 : -ENOMEM;
    for (uint32_t i = 0; !error && i < listing->count; i++)
        error = message_receive(socket, &listing->rows[i], sizeof(*listing->rows), NULL);
    if (error)
        return reason_set(reason, error, "the daemon could not answer: %s", strerror(-error));
    qsort(listing->rows, listing->count, sizeof(*listing->rows), compare_rows);
    return 0;
}

static int list(const struct terms_command *command, int argc, char **argv)
{
    struct terms_options options = {0};
    struct terms_listing listing = {.of_tenants = command->list_request == REQUEST_LIST_TENANTS};
    struct request request = {.type = command->list_request};
    struct reason reason;
    enum options_outcome outcome = options_parse(&command->list, argc, argv, &options, NULL);

    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    memcpy(request.device, options.device, sizeof(request.device));

    int socket = client_connect(&reason);
    int error = socket < 0 ? socket : read_rows(socket, &request, &listing, &reason);
    if (error)
        log_line("%s", reason.text);
    else
        error = options.as_json ? terms_listing_print_json(&listing)
                                : terms_listing_print_table(&listing);
    free(listing.rows);
    if (socket >= 0)
        close(socket);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Options may precede and follow the name. */
static enum options_outcome parse_action(const struct terms_command *command,
                                         const struct terms_action *action, int argc, char **argv,
                                         struct terms_options *options)
{
    struct command_spec after_name = action->spec;
    struct reason reason;
    int name;
    enum options_outcome outcome = options_parse(&action->spec, argc, argv, options, &name);

    if (outcome != OPTIONS_PARSED)
        return outcome;
    if (name == argc) {
        log_line("the %s's name is missing; see '%s --help'", command->noun, action->spec.name);
        return OPTIONS_REFUSED;
    }
    if (command->set_name(&options->request, argv[name], &reason)) {
        log_line("'%.100s': %s", argv[name], reason.text);
        return OPTIONS_REFUSED;
    }
    after_name.operands = NULL;
    outcome = options_parse(&after_name, argc - name, argv + name, options, NULL);
    if (outcome != OPTIONS_PARSED || !action->needs_term || options->request.terms.withdrawn)
        return outcome;
    log_line("say what to set; see '%s --help'", action->spec.name);
    return OPTIONS_REFUSED;
}

int terms_command_ask(enum request_type type, const struct terms_options *options,
                      struct reason *reason)
{
    struct request request = {.type = type, .terms = options->request};
    struct reply reply;
    int socket = client_connect(reason);

    if (socket < 0)
        return socket;

    int error = client_ask(socket, &request, &reply, reason);
    if (!error && reply.number)
        log_line("warning: %s; the terms are set all the same", reply.reason.text);
    close(socket);
    return error;
}

static int run_action(const struct terms_command *command, const struct terms_action *action,
                      int argc, char **argv)
{
    struct terms_options options = {0};
    struct reason reason;
    enum options_outcome outcome = parse_action(command, action, argc, argv, &options);

    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (action->run(&options, &reason) == 0)
        return EXIT_SUCCESS;
    log_line("%s", reason.text);
    return EXIT_FAILURE;
}

static const char *word_of(const struct command_spec *spec)
{
    return strrchr(spec->name, ' ') + 1;
}

/* A summary's first sentence describes the action. */
static void print_row(const struct command_spec *spec)
{
    printf("  %-8s %.*s\n", word_of(spec), (int)strcspn(spec->summary, "."), spec->summary);
}

static void print_help(const struct terms_command *command)
{
    printf("Usage: %s [OPTION]...\n       fairverbs %s ACTION NAME [OPTION]...\n\n",
           command->list.name, command->noun);
    print_row(&command->list);
    for (const struct terms_action *action = command->actions; action->run; action++)
        print_row(&action->spec);
    printf("\nEach has a --help of its own.\n\nExample:\n  %s\n", command->actions->spec.example);
}

int terms_command_run(const struct terms_command *command, int argc, char **argv)
{
    const char *word = argc < 2 ? "" : argv[1];

    if (strcmp(word, word_of(&command->list)) == 0)
        return list(command, argc - 1, argv + 1);
    for (const struct terms_action *action = command->actions; action->run; action++) {
        if (strcmp(word, word_of(&action->spec)) == 0)
            return run_action(command, action, argc - 1, argv + 1);
    }
    if (strcmp(word, "--help") != 0 && strcmp(word, "-h") != 0) {
        log_line("say list, set or another action; see 'fairverbs %s --help'", command->noun);
        return EXIT_USAGE;
    }
    print_help(command);
    return EXIT_SUCCESS;
}
