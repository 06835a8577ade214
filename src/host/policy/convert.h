/*
 * Converts between `struct terms` and the forms that messages and the governor use. The daemon
 * keeps a tenant's weight, class and rates only as terms. The layouts of `struct tenant_spec` and
 * `struct tenant_limits` cannot change, because a gate outlives its daemon. These are pure
 * functions.
 */
#pragma once

#include "abi/protocol.h"
#include "abi/tenant_spec.h"
#include "abi/terms.h"
#include "governor/governor.h"

/* How a tenant's gates split large requests. Zero selects the governor's default. */
struct tenant_chunking {
    uint64_t chunk_bytes;
    uint64_t bytes_per_wait; /* Or GOVERNOR_NO_WAITS. */
};

/*
 * Returns the terms that the spec of a joining process sets, and updates `chunking`. `earlier` has
 * the terms that the tenant's earlier specs have set. A flag replaces the earlier value, and an
 * environment variable can then only lower the result.
 */
struct terms convert_spec_to_terms(const struct tenant_spec *spec, const struct terms *earlier,
                                   struct tenant_chunking *chunking);

struct share_config convert_terms_to_share(const struct terms *terms);

/* Sets the row's `weight`, `class_is_pinned` and `limits`. */
void convert_terms_to_status(const struct terms *terms, const struct tenant_chunking *chunking,
                             struct tenant_status *row);
