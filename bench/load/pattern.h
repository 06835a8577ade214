/* Payloads for --verify. Each byte depends on the seed and on its offset, and is never zero. */
#pragma once

#include <stdbool.h>

#include "bench/load/plan.h"

/* On UC and UD the receiver cannot know which requests were lost, so a QP has only one seed. */
static inline uint64_t pattern_seed(const struct plan *plan, uint64_t qp, uint64_t request)
{
    return qp << 48 | (plan->transport == TRANSPORT_RC ? request : 0);
}

static inline uint64_t pattern_word(uint64_t seed, uint64_t offset)
{
    uint64_t word = (seed * 0xd6e8feb86659fd93 + offset + 1) * 0x9e3779b97f4a7c15;

    return (word ^ word >> 29) | 0x8080808080808080;
}

static inline void pattern_fill(uint8_t *bytes, uint64_t size, uint64_t seed)
{
    for (uint64_t offset = 0; offset < size; offset += sizeof(uint64_t))
        memcpy(bytes + offset, &(uint64_t){pattern_word(seed, offset)},
               min_u64(size - offset, sizeof(uint64_t)));
}

/* Also zeroes the bytes, so that a stale payload cannot pass a later check. */
static inline bool pattern_check_and_clear(uint8_t *bytes, uint64_t size, uint64_t seed)
{
    bool is_right = true;

    for (uint64_t offset = 0; offset < size; offset += sizeof(uint64_t))
        is_right &= memcmp(bytes + offset, &(uint64_t){pattern_word(seed, offset)},
                           min_u64(size - offset, sizeof(uint64_t))) == 0;
    memset(bytes, 0, size);
    return is_right;
}
