#include "host/policy/convert.h"

#include "params/tenant_limits.h"

static struct tenant_limits limits_of(const struct terms *terms,
                                      const struct tenant_chunking *chunking)
{
    return (struct tenant_limits){.max_rate_bps = terms->values[TERM_MAX_RATE],
                                  .chunk_bytes = chunking->chunk_bytes,
                                  .bytes_per_wait = chunking->bytes_per_wait};
}

struct terms convert_spec_to_terms(const struct tenant_spec *spec, const struct terms *earlier,
                                   struct tenant_chunking *chunking)
{
    struct tenant_limits limits = limits_of(earlier, chunking);
    struct terms terms = {0};

    tenant_limits_replace(&limits, &spec->limits);
    tenant_limits_tighten(&limits, &spec->ceilings);
    chunking->chunk_bytes = limits.chunk_bytes;
    chunking->bytes_per_wait = limits.bytes_per_wait;
    if (spec->weight)
        terms_set(&terms, TERM_WEIGHT, spec->weight);
    if (spec->pinned_class != CLASS_IDLE)
        terms_set(&terms, TERM_CLASS, spec->pinned_class);
    if (spec->limits.max_rate_bps || spec->ceilings.max_rate_bps)
        terms_set(&terms, TERM_MAX_RATE, limits.max_rate_bps);
    return terms;
}

struct share_config convert_terms_to_share(const struct terms *terms)
{
    return (struct share_config){
        .weight = terms_weight(terms),
        .min_rate_bps = terms->values[TERM_MIN_RATE],
        .caps = {terms->values[TERM_MAX_RATE], terms->values[TERM_MAX_MESSAGE_RATE]}};
}

void convert_terms_to_status(const struct terms *terms, const struct tenant_chunking *chunking,
                             struct tenant_status *row)
{
    row->weight = terms_weight(terms);
    row->class_is_pinned = terms->values[TERM_CLASS] != CLASS_IDLE;
    row->limits = limits_of(terms, chunking);
}
