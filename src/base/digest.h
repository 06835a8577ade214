/* A hash of texts, for telling whether they have changed. It is no defence against anyone. */
#pragma once

#include <ctype.h>
#include <stdint.h>

/* FNV-1a, in any letter case. */
static inline uint64_t digest_text(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ tolower((unsigned char)*text)) * 0x100000001b3;
    while (*text++);
    return hash;
}
