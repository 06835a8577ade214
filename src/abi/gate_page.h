/*
 * The page that one gate shares with the governor. The daemon writes the first half and the gate
 * writes the second. Neither side takes a lock: fields are aligned 64-bit words, so a reader never
 * sees a torn word, but may see words from two different updates.
 */
#pragma once

#include <assert.h>
#include <infiniband/verbs.h>
#include <stdalign.h>
#include <stdbool.h>

#include "abi/protocol.h"
#include "abi/terms.h"
#include "base/util.h"
#include "governor/policy.h"

#define GID_FILTER_WORDS 128

/*
 * A set of GIDs as a Bloom filter with one hash function. A test for intersection can give a false
 * positive, but never a false negative.
 */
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

static inline void gid_filter_merge(struct gid_filter *filter, const struct gid_filter *more)
{
    for (size_t i = 0; i < GID_FILTER_WORDS; i++)
        filter->words[i] |= more->words[i];
    filter->count = max_u64(filter->count, more->count);
}

/* Whether the two sets may share a GID. Another process may be writing `theirs`. */
static inline bool gid_filters_intersect(const struct gid_filter *ours,
                                         const volatile struct gid_filter *theirs)
{
    for (size_t i = 0; ours->count && i < GID_FILTER_WORDS; i++) {
        if (ours->words[i] && (ours->words[i] & theirs->words[i]))
            return true;
    }
    return false;
}

struct gate_page {
    /*
     * Written by the daemon, which stores `policy.epoch` last, with release order. Pairs with the
     * gate's acquire load of the epoch, which tells the gate to copy the new policy.
     */
    alignas(CACHE_LINE) struct gate_policy policy;
    /*
     * Written by the daemon. The library takes the quotas that queries report, and the allowed
     * DSCPs and service levels, from here.
     */
    struct terms account;
    /*
     * This and the following fields are written by the gate. The gate stores `report.epoch` with
     * release order once it has applied a policy. Pairs with the daemon's acquire load of the
     * epoch, which precedes its loads of the other words.
     */
    alignas(CACHE_LINE) struct gate_report report;
    struct latencies latencies;
    struct gid_filter peers; /* The destination GID of every QP that the gate has connected. */

    /* The first release's gates and daemons lack the fields below, and leave them zero. */

    /*
     * Written by the daemon before `policy`. While the gate has no more than this cost in flight,
     * it may pass requests to the device as they are, and need not time them.
     */
    alignas(CACHE_LINE) uint64_t untimed_cost;
};

/*
 * A gate outlives its daemon, and must be able to rejoin a daemon of a later release. A change to
 * any of these numbers or layouts, or to their meaning, must raise GATE_PROTOCOL_VERSION, and
 * running gates then cannot rejoin.
 */
static_assert(REQUEST_JOIN == 2 && REQUEST_GATE == 5 && REQUEST_GOVERN == 6 &&
                  REQUEST_ASSUME_ACCOUNT == 10 && REQUEST_CHARGE_QUOTAS == 16,
              "a gate's requests");
static_assert(sizeof(struct request) == 280 && sizeof(struct reply) == 456, "a gate's messages");
static_assert(sizeof(struct tenant_spec) == 128 && sizeof(struct quota_charge_request) == 56,
              "a gate's messages");
/* New terms go at the end, where an older gate does not read and an older daemon leaves zeros. */
static_assert(sizeof(struct gate_policy) == 104 && offsetof(struct gate_page, report) == 256 &&
                  sizeof(struct gate_report) == 408 && sizeof(struct latencies) == 904,
              "a gate's page");
static_assert(sizeof(struct gate_page) <= 4096, "a gate of any release maps one page");
