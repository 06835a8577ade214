#include "host/policy/overrides.h"
#include "params/terms.h"

#include <errno.h>
#include <stdlib.h>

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
    static const struct override silence;
    const struct override *override = find(overrides, subject);

    return override ? override : &silence;
}

int overrides_exchange(struct list *overrides, struct override *override)
{
    struct override *former = find(overrides, &override->subject);

    if (override->imposed.given || override->chosen.given || override->qos.given) {
        struct override *kept = malloc(sizeof(*kept));

        if (!kept)
            return -ENOMEM;
        *kept = *override;
        list_append(overrides, &kept->link);
    }
    if (former)
        list_remove(&former->link);
    *override = former ? *former : (struct override){.subject = override->subject};
    free(former);
    return 0;
}

void overrides_free(struct list *overrides)
{
    list_for_each (override, overrides, struct override, link)
        free(override);
    list_init(overrides);
}

uint64_t overrides_tenant_minimums_bps(const struct list *overrides, const char *account,
                                       bool only_imposed)
{
    uint64_t total_bps = 0;

    list_for_each (override, overrides, struct override, link) {
        bool is_imposed = only_imposed || terms_give(&override->imposed, TERM_MIN_RATE);

        if (*override->subject.tenant && strcmp(override->subject.account, account) == 0)
            total_bps +=
                (is_imposed ? &override->imposed : &override->chosen)->values[TERM_MIN_RATE];
    }
    return total_bps;
}

struct terms override_tenant_terms(const struct override *override, const struct terms *own)
{
    struct terms terms = *own;

    terms_overlay(&terms, &override->imposed);
    for (enum term term = 0; term < TENANT_TERM_COUNT; term++) {
        if (term_is_cap(term))
            terms.values[term] = stricter(terms.values[term], own->values[term]);
    }
    return terms;
}

void override_impose_all(struct override *override)
{
    override->imposed = override_tenant_terms(override, &override->chosen);
    override->chosen = (struct terms){0};
}
