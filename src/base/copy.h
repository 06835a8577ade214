/* A fast copy for payloads on the data path. It has no state. */
#pragma once

#include <stdbool.h>

#include "base/util.h"

/* Whether other cores see the pieces that one system call copies in the order of copying. */
#ifdef __x86_64__
#define STORES_STAY_IN_ORDER 1
#else
#define STORES_STAY_IN_ORDER 0
#endif

#define ALIASING_PERIOD 4096
/* The C library does not use `rep movsb` for a copy of up to this size. */
#define SHORT_COPY_BYTES 2048

/* Copies `width` to `2 * width` bytes as two moves of a fixed size, which may overlap. */
static inline void copy_both_ends(uint8_t *to, const uint8_t *from, size_t size, size_t width)
{
    memmove(to, from, width);
    memmove(to + size - width, from + size - width, width);
}

/*
 * Copies as memmove() does, except that overlapping ranges get undefined contents; no byte outside
 * the ranges is touched.
 *
 * On AMD CPUs `rep movsb` runs at a twelfth of its speed when the destination is a few bytes
 * further into its page than the source, as happens between a buffer from malloc() and an aligned
 * buffer. Such a copy is made in pieces that are too short for that instruction.
 */
static inline void copy_bytes(uint8_t *to, const uint8_t *from, size_t size)
{
    /* For so few bytes, a call to memmove() costs more than the copy. */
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

            /* Hides the constant size, or the compiler would emit `rep movsb` itself. */
            __asm__("" : "+r"(piece));
            memmove(to, from, piece);
            to += piece;
            from += piece;
        }
    }
    memmove(to, from, size);
}

#define PREFETCH_PIECE_BYTES 512

/*
 * As copy_bytes(), and meanwhile prefetches `size` bytes at `next`. A core can have only a few
 * dozen cache misses outstanding, so a whole packet's prefetches would stall the core if they were
 * issued together. Between the pieces of a copy, they overlap with that copy.
 */
static inline void copy_and_prefetch(uint8_t *to, const uint8_t *from, size_t size,
                                     const uint8_t *next, bool for_writing)
{
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = min_u64(size - done, PREFETCH_PIECE_BYTES);
        for (size_t at = done; at < done + piece; at += CACHE_LINE) {
            if (for_writing)
                __builtin_prefetch(next + at, 1);
            else
                __builtin_prefetch(next + at);
        }
        /* Hides the bound on the size, or the compiler would emit `rep movsb`. */
        __asm__("" : "+r"(piece));
        memmove(to + done, from + done, piece);
    }
}
