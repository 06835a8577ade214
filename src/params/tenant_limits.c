#include "params/tenant_limits.h"

#include <errno.h>
#include <strings.h>

#include "abi/limits.h"
#include "base/units.h"

int limit_parse_rate(const char *text, uint64_t *rate_bps, struct reason *reason)
{
    if (units_parse_rate(text, rate_bps))
        return units_refuse_rate(text, "a rate such as 10Gbit or 650Mbit", reason);
    return 0;
}

int limit_parse_chunk_size(const char *text, uint64_t *size_bytes, struct reason *reason)
{
    if (units_parse_size(text, 1, LIMIT_CHUNK_BYTES, size_bytes) || *size_bytes % CHUNK_MULTIPLE)
        return units_refuse_size(text, "a multiple of 4096 bytes, such as 16K, up to 1G", reason);
    return 0;
}

int limit_parse_bytes_per_wait(const char *text, uint64_t *size_bytes, struct reason *reason)
{
    if (strcasecmp(text, "none") == 0)
        *size_bytes = GOVERNOR_NO_WAITS;
    else if (units_parse_size(text, 1, LIMIT_CHUNK_BYTES, size_bytes))
        return units_refuse_size(text, "a size from 1 to 1G, such as 1K, or none", reason);
    return 0;
}

bool tenant_limits_are_valid(const struct tenant_limits *limits)
{
    return limits->max_rate_bps <= UNITS_HIGHEST_RATE_BPS &&
           limits->chunk_bytes <= LIMIT_CHUNK_BYTES && limits->chunk_bytes % CHUNK_MULTIPLE == 0 &&
           (limits->bytes_per_wait <= LIMIT_CHUNK_BYTES ||
            limits->bytes_per_wait == GOVERNOR_NO_WAITS);
}

static void combine(struct tenant_limits *limits, const struct tenant_limits *other,
                    uint64_t (*choose)(uint64_t limit, uint64_t other))
{
    limits->max_rate_bps = choose(limits->max_rate_bps, other->max_rate_bps);
    limits->chunk_bytes = choose(limits->chunk_bytes, other->chunk_bytes);
    limits->bytes_per_wait = choose(limits->bytes_per_wait, other->bytes_per_wait);
}

static uint64_t replace_if_set(uint64_t limit, uint64_t other)
{
    return other ? other : limit;
}

void tenant_limits_replace(struct tenant_limits *limits, const struct tenant_limits *other)
{
    combine(limits, other, replace_if_set);
}

void tenant_limits_tighten(struct tenant_limits *limits, const struct tenant_limits *other)
{
    combine(limits, other, stricter);
}
