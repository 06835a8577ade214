/* Packet sequence numbers (PSNs), which have 24 bits and wrap around. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#define PSN_MASK 0xffffff
/* A PSN is after another if it is less than this far ahead, and before it otherwise. */
#define PSN_HALF 0x800000

static inline uint32_t psn_add(uint32_t psn, uint32_t count)
{
    return (psn + count) & PSN_MASK;
}

static inline uint32_t psn_previous(uint32_t psn)
{
    return psn_add(psn, PSN_MASK);
}

static inline uint32_t psn_distance(uint32_t from, uint32_t to)
{
    return (to - from) & PSN_MASK;
}

static inline bool psn_before(uint32_t a, uint32_t b)
{
    return psn_distance(b, a) >= PSN_HALF;
}

static inline uint32_t mtu_bytes(enum ibv_mtu mtu)
{
    return 128U << mtu;
}

/* How many PSNs a message takes. */
static inline uint32_t packets_for(uint32_t size, enum ibv_mtu mtu)
{
    return size ? ((size - 1) >> (7 + mtu)) + 1 : 1;
}
