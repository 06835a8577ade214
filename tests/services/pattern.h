/* Test messages whose bytes are computed from a seed. No byte is POISON. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define POISON 0xdd

/* The pattern's period does not divide a packet's size, so a misplaced packet is detected. */
static inline uint8_t pattern_byte(uint32_t seed, size_t at)
{
    return (uint32_t)((seed * 40503 + at) * 2654435761U) >> 25;
}

static inline void pattern_fill(void *bytes, size_t size, uint32_t seed)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = pattern_byte(seed, i);
}

static inline bool pattern_holds(const void *bytes, size_t size, uint32_t seed)
{
    uint8_t difference = 0;

    for (size_t i = 0; i < size; i++)
        difference |= ((const uint8_t *)bytes)[i] ^ pattern_byte(seed, i);
    return !difference;
}
