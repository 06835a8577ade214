/*
 * Parses, checks, combines and formats the terms of accounts and tenants. The functions are pure.
 */
#pragma once

#include "abi/terms.h"
#include "base/log.h"

/* The kinds of value. The last four are stored as masks, with a bit for each DSCP or SL. */
enum term_form {
    FORM_WEIGHT,
    FORM_RATE,
    FORM_N,
    FORM_SIZE,
    FORM_BOOL,
    FORM_CLASS, /* enum load_class */
    FORM_DSCP,
    FORM_DSCPS,
    FORM_SL,
    FORM_SLS,
};

extern const struct term_spec {
    const char *key, *json_key;
    enum term_form form;
} term_specs[TERM_COUNT];

/* Parses one term from a user's text. Returns 0, or -EINVAL with the form that was expected. */
int terms_parse(struct terms *terms, enum term term, const char *text, struct reason *reason);

/* Checks terms that a client has sent. Only the first `count` terms may be given. */
bool terms_are_valid(const struct terms *terms, uint32_t count);

/* Checks that min-rate is at most max-rate. `name` is for the message. Returns 0 or -ERANGE. */
int terms_check_minimum(const struct terms *terms, const char *name, struct reason *reason);

/*
 * Checks that the sum of the minimum rates fits a port, unless `port_bps` is zero. Returns 0 or
 * -ERANGE.
 */
int terms_check_total(uint64_t total_bps, uint64_t port_bps, struct reason *reason);

/* Copies each term that is given in `over`. */
void terms_overlay(struct terms *terms, const struct terms *over);

/* Removes each term whose bit is set in `mask`. */
void terms_withdraw(struct terms *terms, uint64_t mask);

struct term_text {
    char text[160];
};

/* Formats a value as a user would write it. */
struct term_text term_format(enum term term, uint64_t value);

/*
 * A stored file may hold a rate that terms_parse() refuses as ambiguous. For such a text, this
 * function returns true, and gives an unambiguous spelling of the value that was stored.
 */
bool term_respell_stored(enum term term, const char *text, struct term_text *respelled);

/*
 * Parses an account's name, which must be printable and must not be a pattern. Returns 0 or
 * -EINVAL.
 */
int account_name_parse(const char *text, char name[LIMIT_NAME_SIZE], struct reason *reason);
