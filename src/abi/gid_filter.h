/*
 * A set of GIDs as a Bloom filter with one hash function. A test for intersection can give a false
 * positive, but never a false negative.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "base/util.h"

#define GID_FILTER_WORDS 128

struct gid_filter {
    uint64_t count; /* How many GIDs have been added, repeats included. */
    uint64_t words[GID_FILTER_WORDS];
};

/* The hash is FNV-1a. Gates and daemons of different releases must agree on it. */
static inline void gid_filter_add(struct gid_filter *filter, const union ibv_gid *gid)
{
    uint32_t hash = 0x811c9dc5;

    for (size_t i = 0; i < sizeof(gid->raw); i++)
        hash = (hash ^ gid->raw[i]) * 0x01000193;
    filter->words[hash / 64 % GID_FILTER_WORDS] |= UINT64_C(1) << hash % 64;
    filter->count++;
}

/* Whether the two sets may share a GID. Another process may be writing `theirs`. */
static inline bool gid_filters_meet(const struct gid_filter *ours,
                                    const volatile struct gid_filter *theirs)
{
    for (size_t i = 0; ours->count && i < GID_FILTER_WORDS; i++) {
        if (ours->words[i] && (ours->words[i] & theirs->words[i]))
            return true;
    }
    return false;
}
