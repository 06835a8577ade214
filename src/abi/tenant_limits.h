/* What can hold a tenant back. In each field, lower is stricter and zero is not set. */
#pragma once

#include <stdbool.h>

#include "base/log.h"
#include "governor/governor.h"

struct tenant_limits {
    uint64_t max_rate_bps;
    uint64_t chunk_bytes;
    uint64_t bytes_per_wait; /* Or GOVERNOR_NO_WAITS. */
};

/* Each takes a user's text, and returns 0 or -EINVAL with the form that was expected. */
int limit_parse_rate(const char *text, uint64_t *rate_bps, struct reason *reason);
int limit_parse_chunk_size(const char *text, uint64_t *size_bytes, struct reason *reason);
int limit_parse_bytes_per_wait(const char *text, uint64_t *size_bytes, struct reason *reason);

bool tenant_limits_are_valid(const struct tenant_limits *limits);

/* Takes each field that is set in `other`. */
void tenant_limits_replace(struct tenant_limits *limits, const struct tenant_limits *other);

/* Takes each field that is stricter in `other`. */
void tenant_limits_tighten(struct tenant_limits *limits, const struct tenant_limits *other);
