/*
 * Copies and checks the public libraries' structures, which start with their size so that later
 * releases can add members.
 */
#pragma once

#include <errno.h>
#include <inttypes.h>

#include "base/log.h"

#define OPTIONS_MISMATCH "struct_size is too small, or an option is set that this release lacks"

/*
 * Copies the application's structure into the library's. Returns 0, or -EINVAL if the structure is
 * smaller than in the first release, or sets a member that this release does not know.
 */
static inline int options_copy(void *ours, size_t our_size, size_t first_size, const void *theirs)
{
    size_t size = *(const size_t *)theirs;

    if (likely(size == our_size)) {
        memcpy(ours, theirs, our_size);
        return 0;
    }
    if (size < first_size || size > 4 * KIB)
        return -EINVAL;
    for (size_t i = our_size; i < size; i++) {
        if (((const uint8_t *)theirs)[i])
            return -EINVAL;
    }
    memset(ours, 0, our_size);
    memcpy(ours, theirs, min_u64(size, our_size));
    return 0;
}

#define SIZE_THROUGH(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))

/* Fills in as much of the application's structure as fits, apart from its size. */
static inline void options_copy_out(void *theirs, const void *ours, size_t our_size)
{
    size_t size = min_u64(*(size_t *)theirs, our_size);

    if (size > sizeof(size))
        memcpy((size_t *)theirs + 1, (const size_t *)ours + 1, size - sizeof(size));
}

/*
 * Returns `value`, or `fallback` if `value` is zero. A value out of range sets `*error` and
 * `reason`.
 */
static inline uint64_t options_resolve(const char *name, uint64_t value, uint64_t fallback,
                                       uint64_t low, uint64_t high, int *error,
                                       struct reason *reason)
{
    if (value && (value < low || value > high))
        *error = reason_set(reason, -EINVAL,
                            "%s is %" PRIu64 ", and must be from %" PRIu64 " to %" PRIu64, name,
                            value, low, high);
    return value ? value : fallback;
}

/* Resolves one member in place. The calling function must have `error` and `reason` in scope. */
#define RESOLVE_OPTION(options, member, fallback, low, high) \
    ((options)->member =                                     \
         options_resolve(#member, (options)->member, fallback, low, high, &error, reason))
