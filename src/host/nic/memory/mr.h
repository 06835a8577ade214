/*
 * Protection domains, memory regions and memory windows, and the check of a key.
 *
 * The context's session thread adds and removes keys, and changes a region's segment. The engine's
 * thread reads them without a lock, through atomic pointers. So the session thread must wait for
 * the engine, by engine_sync() or another engine_call(), before it frees anything that it has
 * unlinked.
 */
#pragma once

#include "abi/regions.h"
#include "host/nic/memory/segment.h"
#include "host/nic/memory/space.h"

struct pd {
    struct memory_space *space;
    uint32_t number; /* Identifies the PD in listings. */
    uint32_t users;  /* Regions, windows, QPs and SRQs. */
};

/*
 * What a key names: a memory region, or a memory window, which exposes part of a region under its
 * own key. The engine keeps a pointer to either only until its next engine_call().
 */
struct mr {
    struct pd *pd;
    uint32_t key; /* Both lkey and rkey. */
    struct mr *_Atomic next_in_bucket;
    uint32_t access;
    uint64_t iova, size;
    uint64_t address; /* The tenant's virtual address of the first byte. */
    /* The mapping that covers all or part of the region. NULL if nothing is mapped. */
    struct segment *_Atomic segment;
    struct list segment_link;
    uint32_t handle;
    _Atomic enum unmapped_cause cause; /* Why the rest of the region is not mapped. */
    /*
     * The cost so far of accessing the unmapped part, and that cost when the region was last
     * reported as busy.
     */
    _Atomic uint64_t unmapped_cost, reported_cost;
    /* The windows that are bound to the region. Only the engine's thread changes this. */
    uint32_t bound_mws;

    enum ibv_mw_type mw_type; /* Zero for a region. */
    struct mr *region;        /* The region that a window is bound to, or NULL. */
    uint32_t qp_number;       /* The only QP that may use a window of type 2. */
};

#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define NEEDS_LOCAL_WRITE (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

/* Whether the library says that the region's pages are changing, or have changed. */
static inline bool mr_has_changed_pages(const struct mr *region)
{
    return region->pd->space->page->interlock.staged_only[region->handle % STAGED_ONLY_SLOTS];
}

/*
 * Whether the engine's mapping of an on-demand region has the program's present pages. The program
 * replaces pages without a word to the daemon, so check this after reading each request.
 *
 * The order of the loads matters. A raw system call returns to the program during a pause, and the
 * library marks the region only just before it ends that pause.
 */
static inline bool mr_mapping_is_current(const struct mr *region)
{
    return !region->pd->space->page->interlock.is_paused && !mr_has_changed_pages(region);
}

/* Gives a complete region or window a new random key. The engine can find the key at once. */
void mr_link(struct memory_space *space, struct mr *mr);

/* Takes the key out of use. The engine may still hold the pointer until its next engine_call(). */
void mr_unlink(struct memory_space *space, struct mr *mr);

/*
 * With a `sign` of 1, adds a region's mapped and unmapped bytes to the status. With -1, subtracts
 * them.
 */
void mr_count_bytes(const struct mr *mr, int sign);

/* Sets the segment through which the engine reaches a region. `segment` may be NULL. */
void mr_set_segment(struct mr *mr, struct segment *segment, enum unmapped_cause cause);

/* Returns the region or window that has this key, ignoring the key's tag byte, or NULL. */
struct mr *mr_find(const struct memory_space *space, uint32_t key);

/*
 * Returns the region or window of `range->lkey` if it allows `access` to the whole range, or NULL.
 */
const struct mr *mr_check(const struct pd *pd, const struct ibv_sge *range, uint32_t access);

/*
 * Returns the size of the part of a region that lies in a segment, and sets `*offset` to where that
 * part starts in the region.
 */
uint64_t mr_overlap(const struct mr *mr, const struct segment *segment, uint64_t *offset);

/*
 * Counts a staged copy or a kernel copy. Once mapping the region would pay off, reports the region
 * to the tenant as busy.
 */
void mr_note_unmapped_access(struct mr *region, uint32_t size);
