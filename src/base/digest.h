/*
 * 64-bit FNV-1a, for noticing changes and deriving names. It is not a cryptographic hash. Each
 * function continues from `hash` and returns the new hash.
 */
#pragma once

#include <ctype.h>
#include <stddef.h>
#include <stdint.h>

static inline uint64_t digest_byte(uint64_t hash, unsigned char byte)
{
    return (hash ^ byte) * 0x100000001b3;
}

static inline uint64_t digest_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = digest_byte(hash, ((const unsigned char *)bytes)[i]);
    return hash;
}

/* Ignores letter case, and includes the terminating NUL. */
static inline uint64_t digest_text(uint64_t hash, const char *text)
{
    do
        hash = digest_byte(hash, tolower((unsigned char)*text));
    while (*text++);
    return hash;
}
