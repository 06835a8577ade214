/*
 * Parses, checks and combines the limits that a process asks for its own tenant. The functions are
 * pure.
 */
#pragma once

#include <stdbool.h>

#include "abi/tenant_spec.h"
#include "base/log.h"

/* These three parse a user's text, and return 0 or -EINVAL with the form that was expected. */
int limit_parse_rate(const char *text, uint64_t *rate_bps, struct reason *reason);
int limit_parse_chunk_size(const char *text, uint64_t *size_bytes, struct reason *reason);
int limit_parse_bytes_per_wait(const char *text, uint64_t *size_bytes, struct reason *reason);

bool tenant_limits_are_valid(const struct tenant_limits *limits);

/* Copies each field that is set in `other`. */
void tenant_limits_replace(struct tenant_limits *limits, const struct tenant_limits *other);

/* Copies each field that is stricter in `other`. */
void tenant_limits_tighten(struct tenant_limits *limits, const struct tenant_limits *other);
