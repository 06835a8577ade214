/* Protection domains and memory regions: what a key opens, and how the engine gets there. */
#pragma once

#include "host/nic/memory/segment.h"
#include "host/nic/memory/space.h"

struct pd {
    struct memory_space *space;
    uint32_t users; /* Regions, windows, QPs and SRQs. */
};

/*
 * What a key names: a region, or a memory window, which shows part of one under a key of its own.
 * The engine holds either only until it next answers a call: see engine_sync().
 */
struct mr {
    struct pd *pd;
    uint32_t key; /* Both lkey and rkey. */
    struct mr *_Atomic next_in_bucket;
    uint32_t access;
    uint64_t iova, size;
    uint64_t address;                /* Of its first byte, in the tenant. */
    struct segment *_Atomic segment; /* NULL: the engine has mapped none of it. */
    struct list segment_link;
    uint32_t handle;
    _Atomic enum unmapped_cause cause; /* Why the rest of it is not in the segment. */
    /* What reaching that rest has cost, in bytes, and at which cost the tenant is next told. */
    _Atomic uint64_t unmapped_cost, reported_cost;
    uint32_t bound_mws; /* Only the engine changes it. */

    enum ibv_mw_type mw_type; /* Zero for a region. */
    struct mr *region;        /* NULL unless it is a window, and bound. */
    uint32_t qp_number;       /* The one way into a window of type 2. */
};

#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define NEEDS_LOCAL_WRITE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

/* Gives a complete region or window a new random key. The engine can find the key at once. */
void mr_link(struct memory_space *space, struct mr *mr);

/* Takes the key out of use. The engine may hold the pointer until it next answers a call. */
void mr_unlink(struct memory_space *space, struct mr *mr);

/* With a `sign` of 1, adds a region's bytes to the status. With -1, takes the bytes out. */
void mr_count_bytes(const struct mr *mr, int sign);

/* Sets the segment through which the engine reaches a region. `segment` may be NULL. */
void mr_set_segment(struct mr *mr, struct segment *segment, enum unmapped_cause cause);

/* What has this key, apart from the tag that a bind may change; or NULL. */
struct mr *mr_find(const struct memory_space *space, uint32_t key);

/* The region or window that `range`'s key opens to `access` over all of its bytes, or NULL. */
const struct mr *mr_check(const struct pd *pd, const struct ibv_sge *range, uint32_t access);

/* The part of a region that lies in a segment: its size, and at `*offset` into the region. */
uint64_t mr_overlap(const struct mr *mr, const struct segment *segment, uint64_t *offset);

/* Counts a staged copy or a kernel copy, and tells the tenant when a region would repay mapping. */
void mr_note_unmapped_access(struct mr *region, uint32_t size);
