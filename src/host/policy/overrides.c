#include "host/policy/overrides.h"

#include <errno.h>
#include <stdlib.h>

#include "params/terms.h"

static bool subject_equals(const struct subject *a, const struct subject *b)
{
    return a->run_id == b->run_id && strcmp(a->account, b->account) == 0 &&
           (a->run_id || strcmp(a->tenant, b->tenant) == 0) && strcmp(a->device, b->device) == 0;
}

static struct override *find(const struct list *overrides, const struct subject *subject)
{
    list_for_each (override, overrides, struct override, link) {
        if (subject_equals(&override->subject, subject))
            return override;
    }
    return NULL;
}

const struct override *overrides_find(const struct list *overrides, const struct subject *subject)
{
    static const struct override empty;
    const struct override *override = find(overrides, subject);

    return override ? override : &empty;
}

int overrides_swap(struct list *overrides, struct override *override)
{
    struct override *old = find(overrides, &override->subject);

    if (override->by_operator.given || override->by_owner.given || override->qos.given) {
        struct override *copy = malloc(sizeof(*copy));

        if (!copy)
            return -ENOMEM;
        *copy = *override;
        list_append(overrides, &copy->link);
    }
    if (old)
        list_remove(&old->link);
    *override = old ? *old : (struct override){.subject = override->subject};
    free(old);
    return 0;
}

void overrides_free(struct list *overrides)
{
    list_for_each (override, overrides, struct override, link)
        free(override);
    list_init(overrides);
}

uint64_t overrides_tenant_minimums_bps(const struct list *overrides, const char *account,
                                       bool operator_only)
{
    uint64_t total_bps = 0;

    list_for_each (override, overrides, struct override, link) {
        bool is_by_operator = operator_only || terms_has(&override->by_operator, TERM_MIN_RATE);

        if (*override->subject.tenant && strcmp(override->subject.account, account) == 0)
            total_bps += (is_by_operator ? &override->by_operator : &override->by_owner)
                             ->values[TERM_MIN_RATE];
    }
    return total_bps;
}

struct terms override_tenant_terms(const struct override *override, const struct terms *own)
{
    struct terms terms = *own;

    terms_overlay(&terms, &override->by_operator);
    for (enum term term = 0; term < TENANT_TERM_COUNT; term++) {
        if (term_is_cap(term))
            terms.values[term] = stricter(terms.values[term], own->values[term]);
    }
    return terms;
}

void override_merge_owner_terms(struct override *override)
{
    override->by_operator = override_tenant_terms(override, &override->by_owner);
    override->by_owner = (struct terms){0};
}
