/* A hash of texts, for telling whether they have changed. It is no defence against anyone. */
#pragma once

#include <ctype.h>
#include <stddef.h>
#include <stdint.h>

/* One step of FNV-1a. */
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

/* In any letter case. */
static inline uint64_t digest_text(uint64_t hash, const char *text)
{
    do
        hash = digest_byte(hash, tolower((unsigned char)*text));
    while (*text++);
    return hash;
}
