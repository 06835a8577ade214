/* Parses, checks, combines and formats the terms of an account or a tenant. */
#pragma once

#include "abi/terms.h"
#include "base/log.h"

/* The last four are masks, with a bit for each number. */
enum term_form {
    FORM_WEIGHT,
    FORM_RATE,
    FORM_N,
    FORM_SIZE,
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

/* Takes a user's text. Returns 0, or -EINVAL with the form that was expected. */
int terms_parse(struct terms *terms, enum term term, const char *text, struct reason *reason);

/* For the daemon, which trusts no field. Only the first `count` terms may be given. */
bool terms_are_valid(const struct terms *terms, uint32_t count);

/* Whether the minimum of the one with this name is within its maximum. Returns 0 or -ERANGE. */
int terms_check_minimum(const struct terms *terms, const char *name, struct reason *reason);

/* Whether minimums that add up to `total_bps` fit a port, if its speed is known. The same. */
int terms_check_total(uint64_t total_bps, uint64_t port_bps, struct reason *reason);

/* Takes each term that `over` gives. */
void terms_overlay(struct terms *terms, const struct terms *over);

/* `mask` has a bit for each term that is to be given no longer. */
void terms_withdraw(struct terms *terms, uint64_t mask);

struct term_text {
    char text[160];
};

/* As a user would write it. */
struct term_text term_format(enum term term, uint64_t value);

/*
 * A stored text may be a rate that terms_parse() refuses as ambiguous. If so, this returns true
 * with an unambiguous text of the value that the rate had when it was stored.
 */
bool term_respell_stored(enum term term, const char *text, struct term_text *respelled);

/* Takes a user's text. An account's name is safe on a terminal, and is no pattern. */
int account_name_parse(const char *text, char name[LIMIT_NAME_SIZE], struct reason *reason);
