#include "tools/control/terms_listing.h"

#include <inttypes.h>
#include <stdio.h>

#include "params/terms.h"
#include "tools/common/columns.h"
#include "tools/common/json_output.h"

static const char *const usage_keys[QUOTA_COUNT] = {"contexts", "pds", "qps",
                                                    "cqs",      "mrs", "registered_bytes"};

static bool is_quota(enum term term)
{
    return term >= quota_term(0) && term < quota_term(QUOTA_COUNT);
}

/* Formats the quotas and markings that an account has, as in "max-qp 3/64, force-dscp 26". */
static void describe_limits(const struct terms_row *row, char *text)
{
    char *end = text;

    *end = '\0';
    for (enum term term = TENANT_TERM_COUNT; term < TERM_COUNT; term++) {
        uint64_t value = row->terms.values[term];

        if (!value && !(term == TERM_CONTROL_RATE && terms_has(&row->terms, term)))
            continue;
        end += sprintf(end, "%s%s ", end == text ? "" : ", ", term_specs[term].key);
        if (is_quota(term)) {
            uint64_t used = row->held[term - quota_term(0)];

            end += sprintf(end, "%s/", used ? term_format(term, used).text : "0");
        }
        end = stpcpy(end, term_format(term, value).text);
    }
}

int terms_listing_print_table(const struct terms_listing *listing)
{
    struct columns columns = {.alignment = listing->of_tenants ? "llrrrrll" : "lrrrrrll"};
    char limits[TERM_COUNT * (sizeof(struct term_text) + 64)];

    columns_add(&columns, "%s\tWEIGHT\tMIN RATE\tMAX RATE\tMAX MESSAGES/S\tCLASS\t%s",
                listing->of_tenants ? "TENANT\tACCOUNT" : "ACCOUNT\tTENANTS",
                listing->of_tenants ? "STATE" : "OTHER LIMITS");
    for (const struct terms_row *row = listing->rows; row < listing->rows + listing->count; row++) {
        if (listing->of_tenants)
            columns_add(&columns, "%s\t%s", row->tenant, row->account);
        else
            columns_add(&columns, "%s\t%" PRIu64, row->account, row->running);
        columns_add(&columns, "%" PRIu32, terms_weight(&row->terms));
        for (enum term term = TERM_MIN_RATE; term < TENANT_TERM_COUNT; term++)
            columns_add(&columns, "%s",
                        row->terms.values[term] ? term_format(term, row->terms.values[term]).text
                                                : "-");
        describe_limits(row, limits);
        columns_add(&columns, "%s",
                    listing->of_tenants ? (row->running ? "running" : "stored")
                    : *limits           ? limits
                                        : "-");
    }
    return columns_print(&columns);
}

static json_t *term_to_json(const struct terms *terms, enum term term)
{
    enum term_form form = term_specs[term].form;
    uint64_t value = term == TERM_WEIGHT ? terms_weight(terms) : terms->values[term];

    if (form == FORM_BOOL)
        return json_boolean(value);
    if (!value)
        return json_null();
    if (form == FORM_CLASS)
        return json_string(term_format(term, value).text);
    if (form == FORM_DSCP || form == FORM_SL)
        return json_integer(__builtin_ctzll(value));
    if (form != FORM_DSCPS && form != FORM_SLS)
        return json_integer((json_int_t)value);

    json_t *numbers = json_array();
    for (; value; value &= value - 1)
        json_array_append_new(numbers, json_integer(__builtin_ctzll(value)));
    return numbers;
}

static json_t *row_to_json(const struct terms_row *row, bool of_tenant)
{
    json_t *overridden = json_array();
    json_t *object = of_tenant ? json_pack("{s:s, s:s, s:b}", "name", row->tenant, "account",
                                           row->account, "running", (int)row->running)
                               : json_pack("{s:s, s:I}", "name", row->account, "tenants",
                                           (json_int_t)row->running);

    for (enum term term = 0; term < (of_tenant ? TENANT_TERM_COUNT : TERM_COUNT); term++) {
        json_object_set_new(object, term_specs[term].json_key, term_to_json(&row->terms, term));
        if (row->overridden >> term & 1)
            json_array_append_new(overridden, json_string(term_specs[term].json_key));
    }
    for (enum quota quota = 0; !of_tenant && quota < QUOTA_COUNT; quota++)
        json_object_set_new(object, usage_keys[quota], json_integer((json_int_t)row->held[quota]));
    json_object_set_new(object, "set_by_command", overridden);
    return object;
}

int terms_listing_print_json(const struct terms_listing *listing)
{
    json_t *rows = json_array();

    for (uint32_t i = 0; i < listing->count; i++)
        json_array_append_new(rows, row_to_json(&listing->rows[i], listing->of_tenants));
    return json_output_print(
        json_pack("{s:o}", listing->of_tenants ? "tenants" : "accounts", rows));
}
