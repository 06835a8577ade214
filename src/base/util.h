/* Small helpers that every folder uses. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define CACHE_LINE 64
#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t clamp_u64(uint64_t value, uint64_t low, uint64_t high)
{
    return min_u64(max_u64(value, low), high);
}

/* Unlike fmin() and fmax(), these need no libm, and return `b` if either number is NaN. */
static inline double min_double(double a, double b)
{
    return a < b ? a : b;
}

static inline double max_double(double a, double b)
{
    return a > b ? a : b;
}

static inline double clamp_double(double value, double low, double high)
{
    return min_double(max_double(value, low), high);
}

/* The stricter of two limits, where zero means no limit. */
static inline uint64_t stricter(uint64_t a, uint64_t b)
{
    return a && b ? min_u64(a, b) : a + b;
}

/* `alignment` is a power of two. */
static inline uint64_t align_down(uint64_t value, uint64_t alignment)
{
    return value & ~(alignment - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
    return align_down(value + alignment - 1, alignment);
}

static inline uint32_t round_up_power_of_two(uint32_t value)
{
    return value <= 1 ? 1 : UINT32_C(1) << (32 - __builtin_clz(value - 1));
}

/* Whether [offset, offset + size) lies within [0, limit), with no overflow. */
static inline int range_fits(uint64_t offset, uint64_t size, uint64_t limit)
{
    return offset <= limit && size <= limit - offset;
}

/* Whether `a` is before `b`, for wrapping counters that are less than 2^31 apart. */
static inline int counter_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

/*
 * Copies from memory that another process may change. The barrier keeps the compiler from reading
 * the source again in place of the copy, so a check of the copy stays true.
 */
static inline void copy_once(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
    __asm__ volatile("" ::: "memory");
}

/*
 * Marks a function that loads, one whole word at a time, what a single other thread changes with
 * plain stores, as the engine changes its counters. ThreadSanitizer then ignores those loads.
 */
#define READS_RACING_WORDS __attribute__((no_sanitize("thread")))

/*
 * Copies 64-bit words that another thread is changing, in order of address. memcpy() could tear a
 * word. A word that was read later is at least as new as the words before it.
 */
READS_RACING_WORDS static inline void load_words(void *to, const void *from, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word =
            __atomic_load_n((const uint64_t *)((const char *)from + done), __ATOMIC_ACQUIRE);

        memcpy((char *)to + done, &word, sizeof(word));
    }
}

/* The size of the UTF-8 byte order mark at the start of `text`, or zero if there is none. */
static inline size_t byte_order_mark_size(const char *text, size_t size)
{
    return size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}
