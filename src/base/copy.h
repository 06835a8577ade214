/* Copying payloads. */
#pragma once

#include "base/util.h"

/* Whether other cores see the pieces of one system call's copy land in order. */
#ifdef __x86_64__
#define STORES_STAY_IN_ORDER 1
#else
#define STORES_STAY_IN_ORDER 0
#endif

#define ALIASING_PERIOD 4096
/* The C library uses no string instruction for this little. */
#define SHORT_COPY_BYTES 2048

/* For `width` to twice as many bytes. */
static inline void copy_both_ends(uint8_t *to, const uint8_t *from, size_t size, size_t width)
{
    memmove(to, from, width);
    memmove(to + size - width, from + size - width, width);
}

/*
 * memmove(), but for overlapping ranges it promises only to stay within them. AMD's string
 * instructions run at a twelfth of their speed when the destination is a few bytes further into its
 * page than the source, as a buffer from malloc() is beside an aligned one.
 */
static inline void copy_bytes(uint8_t *to, const uint8_t *from, size_t size)
{
    /* A call costs more than so few bytes do. */
    if (size >= 8 && size <= 32) {
        if (size <= 16)
            copy_both_ends(to, from, size, 8);
        else
            copy_both_ends(to, from, size, 16);
        return;
    }
    if (unlikely(size > SHORT_COPY_BYTES) &&
        ((uintptr_t)to - (uintptr_t)from - 1) % ALIASING_PERIOD < CACHE_LINE - 1) {
        for (; size > SHORT_COPY_BYTES; size -= SHORT_COPY_BYTES) {
            size_t piece = SHORT_COPY_BYTES;

            __asm__("" : "+r"(piece)); /* Or the compiler puts in the string instruction. */
            memmove(to, from, piece);
            to += piece;
            from += piece;
        }
    }
    memmove(to, from, size);
}
