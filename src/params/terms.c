#include "params/terms.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/units.h"
#include "params/tenant_spec.h"
#include "sched/class.h"

#define LARGEST_N 1000000000
#define LARGEST_SIZE (GIB * GIB)

const struct term_spec term_specs[TERM_COUNT] = {
#define X(name, key, json_key, form, help) {key, json_key, FORM_##form},
    TERMS(X)
#undef X
};

static const struct {
    uint64_t largest;
    const char *expected;
} forms[] = {
    [FORM_WEIGHT] = {LIMIT_WEIGHT, "a whole number from 1 to 1000"},
    [FORM_RATE] = {UNITS_HIGHEST_RATE_BPS, "a rate such as 10Gbit or 650Mbit, or none"},
    [FORM_N] = {LARGEST_N, "a whole number from 1 to 1000000000, or none"},
    [FORM_SIZE] = {LARGEST_SIZE, "a size such as 512M or 64G, or none"},
    [FORM_BOOL] = {1, "yes or no"},
    [FORM_CLASS] = {CLASS_COUNT - 1, "latency, rate, bulk or none"},
    [FORM_DSCP] = {UINT64_MAX, "a number from 0 to 63, or none"},
    [FORM_DSCPS] = {UINT64_MAX, "numbers from 0 to 63, such as 0,8-15, or any"},
    [FORM_SL] = {UINT16_MAX, "a number from 0 to 15, or none"},
    [FORM_SLS] = {UINT16_MAX, "numbers from 0 to 15, such as 0,2-3, or any"},
};

static bool is_list(enum term_form form)
{
    return form == FORM_DSCPS || form == FORM_SLS;
}

/* A list uses "any", because "none" would suggest that nothing is allowed. */
static const char *word_for_zero(enum term_form form)
{
    return is_list(form) ? "any" : form == FORM_BOOL ? "no" : "none";
}

static bool is_valid(enum term_form form, uint64_t value)
{
    return value <= forms[form].largest && (value || form != FORM_WEIGHT) &&
           ((form != FORM_DSCP && form != FORM_SL) || !(value & (value - 1)));
}

static int parse_mask(const char *text, uint64_t *mask)
{
    uint64_t first, last;

    while (text) {
        if (units_parse_range(&text, DSCP_COUNT - 1, &first, &last))
            return -EINVAL;
        for (; first <= last; first++)
            *mask |= UINT64_C(1) << first;
    }
    return 0;
}

static int parse_value(enum term term, const char *text, uint64_t *value)
{
    enum load_class class = CLASS_IDLE;
    int error;

    if (term == TERM_MAX_MESSAGE_RATE || term == TERM_CONTROL_RATE)
        return units_parse_frequency(text, 1, UINT64_MAX, value);
    switch (term_specs[term].form) {
    case FORM_WEIGHT:
    case FORM_N:
        return units_parse_count(text, 1, UINT64_MAX, value);
    case FORM_RATE:
        return units_parse_rate(text, value);
    case FORM_SIZE:
        return units_parse_size(text, 1, UINT64_MAX, value);
    case FORM_BOOL:
        *value = strcasecmp(text, "yes") == 0;
        return *value || strcasecmp(text, "none") == 0 ? 0 : -EINVAL;
    case FORM_CLASS:
        error = class_parse(text, &class);
        *value = class;
        return error;
    default:
        return parse_mask(text, value);
    }
}

static int refuse(enum term_form form, const char *text, struct reason *reason)
{
    if (form == FORM_RATE)
        return units_refuse_rate(text, forms[form].expected, reason);
    if (form == FORM_SIZE)
        return units_refuse_size(text, forms[form].expected, reason);
    return reason_set(reason, -EINVAL, "give %s", forms[form].expected);
}

int terms_parse(struct terms *terms, enum term term, const char *text, struct reason *reason)
{
    enum term_form form = term_specs[term].form;
    uint64_t value = 0;

    if ((strcasecmp(text, word_for_zero(form)) != 0 && parse_value(term, text, &value)) ||
        !is_valid(form, value))
        return refuse(form, text, reason);
    terms_set(terms, term, value);
    return 0;
}

bool term_respell_stored(enum term term, const char *text, struct term_text *respelled)
{
    uint64_t rate_bps;

    if (term_specs[term].form != FORM_RATE || units_parse_rate(text, &rate_bps) == 0 ||
        units_parse_stored_rate(text, &rate_bps))
        return false;
    *respelled = term_format(term, rate_bps);
    return true;
}

bool terms_are_valid(const struct terms *terms, uint32_t count)
{
    for (enum term term = 0; term < TERM_COUNT; term++) {
        if (terms_has(terms, term) ? !is_valid(term_specs[term].form, terms->values[term])
                                   : terms->values[term])
            return false;
    }
    return terms->given >> count == 0;
}

int terms_check_minimum(const struct terms *terms, const char *name, struct reason *reason)
{
    uint64_t min_bps = terms->values[TERM_MIN_RATE], max_bps = terms->values[TERM_MAX_RATE];

    if (max_bps && min_bps > max_bps)
        return reason_set(
            reason, -ERANGE, "'%s' would have a min-rate of %s above its max-rate of %s", name,
            term_format(TERM_MIN_RATE, min_bps).text, term_format(TERM_MAX_RATE, max_bps).text);
    return 0;
}

int terms_check_total(uint64_t total_bps, uint64_t port_bps, struct reason *reason)
{
    if (port_bps && total_bps > port_bps)
        return reason_set(
            reason, -ERANGE,
            "the minimums would add up to %s, and a port is sure of only %s; lower one",
            term_format(TERM_MIN_RATE, total_bps).text, term_format(TERM_MIN_RATE, port_bps).text);
    return 0;
}

void terms_overlay(struct terms *terms, const struct terms *over)
{
    for (enum term term = 0; term < TERM_COUNT; term++) {
        if (terms_has(over, term))
            terms_set(terms, term, over->values[term]);
    }
}

void terms_withdraw(struct terms *terms, uint64_t mask)
{
    terms->given &= ~mask;
    for (enum term term = 0; term < TERM_COUNT; term++) {
        if (!terms_has(terms, term))
            terms->values[term] = 0;
    }
}

static void format_mask(struct term_text *out, uint64_t mask)
{
    size_t used = 0;

    for (int first = 0, last; first < DSCP_COUNT; first = last + 1) {
        last = first;
        if (!(mask >> first & 1))
            continue;
        while (last + 1 < DSCP_COUNT && mask >> (last + 1) & 1)
            last++;
        used += sprintf(out->text + used, "%s%d", used ? "," : "", first);
        if (last > first)
            used += sprintf(out->text + used, "-%d", last);
    }
}

/* Uses the largest prefix that leaves a whole number. */
static void format_scaled(struct term_text *out, uint64_t value, uint64_t step, const char *unit)
{
    static const char *const prefixes[] = {"", "K", "M", "G"};
    size_t i = 0;

    for (; value % step == 0 && i + 1 < ARRAY_SIZE(prefixes); i++)
        value /= step;
    sprintf(out->text, "%" PRIu64 "%s%s", value, prefixes[i], unit);
}

struct term_text term_format(enum term term, uint64_t value)
{
    enum term_form form = term_specs[term].form;
    struct term_text out;

    if (!value || form == FORM_CLASS)
        sprintf(out.text, "%s", value ? class_name(value) : word_for_zero(form));
    else if (form == FORM_BOOL)
        strcpy(out.text, "yes");
    else if (form == FORM_RATE)
        format_scaled(&out, value, 1000, "bit");
    else if (form == FORM_SIZE)
        format_scaled(&out, value, KIB, "");
    else if (form >= FORM_DSCP)
        format_mask(&out, value);
    else
        sprintf(out.text, "%" PRIu64, value);
    return out;
}

int account_name_parse(const char *text, char name[LIMIT_NAME_SIZE], struct reason *reason)
{
    if (tenant_name_parse(text, name, reason))
        return -EINVAL;
    if (strchr(name, '*'))
        return reason_set(reason, -EINVAL,
                          "give one account's name; only the configuration file takes patterns");
    return 0;
}
