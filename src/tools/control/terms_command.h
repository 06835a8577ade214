/* The actions `list` and `set`, which `fairverbs account` and `fairverbs tenant` share. */
#pragma once

#include "abi/protocol.h"
#include "config/options.h"

/* The target of both actions' options. */
struct terms_options {
    struct terms_request request;
    char device[LIMIT_NAME_SIZE];
    bool as_json;
};

#define X(name, ...) int set_term_##name(void *options, const char *text, struct reason *reason);
TERMS(X)
#undef X
int set_terms_json(void *options, const char *text, struct reason *reason);

#define TERM_OPTION(name, key, json_key, form, help) {key, #form, help, set_term_##name},

/* What differs between the two commands. */
struct terms_command {
    const char *noun; /* "account" or "tenant". */
    uint32_t term_count;
    enum request_type list_request, set_request;
    struct command_spec list, set;
    /* Parses the operand of `set`. */
    int (*set_name)(struct terms_request *request, const char *text, struct reason *reason);
    /* Called after a successful `set`, unless it is NULL. */
    void (*after_set)(const struct terms_request *request, const struct reply *reply);
};

int terms_command_run(const struct terms_command *command, int argc, char **argv);
