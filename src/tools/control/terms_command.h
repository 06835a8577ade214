/* The actions that `fairverbs account` and `fairverbs tenant` share. */
#pragma once

#include "abi/protocol.h"
#include "config/options.h"
#include "config/rulebook.h"

/* The target of every action's options. */
struct terms_options {
    struct terms_request request;
    char device[LIMIT_NAME_SIZE];
    char cgroup[RULE_CGROUP_SIZE];
    bool as_json;
};

#define X(name, ...) int set_term_##name(void *options, const char *text, struct reason *reason);
TERMS(X)
#undef X
int set_terms_json(void *options, const char *text, struct reason *reason);

#define TERM_OPTION(name, key, json_key, form, help) {key, #form, help, set_term_##name},

/* An action that takes the name of an account or a tenant. */
struct terms_action {
    struct command_spec spec;
    /* Returns 0, or a negative errno with the cause. NULL ends a table. */
    int (*run)(const struct terms_options *options, struct reason *reason);
    bool needs_term;
};

/* What differs between the two commands. */
struct terms_command {
    const char *noun; /* "account" or "tenant". */
    enum request_type list_request;
    struct command_spec list;
    const struct terms_action *actions;
    /* Parses the operand of an action. */
    int (*set_name)(struct terms_request *request, const char *text, struct reason *reason);
};

/* Sends the options' request, and logs any warning that the daemon answers with. */
int terms_command_ask(enum request_type type, const struct terms_options *options,
                      struct reason *reason);

int terms_command_run(const struct terms_command *command, int argc, char **argv);
