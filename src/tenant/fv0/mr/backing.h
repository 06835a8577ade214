/*
 * A backing is a file that holds registered memory, and that the daemon maps so that the engine can
 * use memcpy(). It is either a memfd onto which the library has moved private pages, or a shared
 * file of the program's.
 *
 * Each context that uses a backing has one segment, which is the daemon's mapping of the file. A
 * region is attached to at most one segment. mr_map.c decides when backings are made and released.
 *
 * Any thread may call these functions, while it holds process_lock().
 */
#pragma once

#include "tenant/fv0/mr/mr.h"
#include "tenant/memory/pages.h"

struct backing {
    enum backing_kind {
        BACKING_UNUSED,
        BACKING_MOVED,        /* The library's memfd. */
        BACKING_PROGRAM_FILE, /* An operator's shared file, which the daemon leaves unsealed. */
        /* A program's memfd that the daemon has sealed. It cannot be mapped writable again. */
        BACKING_SEALED,
    } kind;
    struct file_extent extent;
    struct moved_pages pages; /* Only for BACKING_MOVED. */
    struct list segments;
};

/* The daemon's mapping of a backing, for one context. */
struct backing_segment {
    struct list link;
    struct backing *backing;
    struct soft_context *context;
    uint32_t handle;
    struct list mrs; /* The attached regions. */
};

/* The next backing in use after `previous`, which may be NULL. NULL after the last. */
struct backing *backing_next(struct backing *previous);

// NOLINTNEXTLINE(bugprone-macro-parentheses): `item` appears in a declaration.
#define for_each_backing(item) for (struct backing *item = NULL; (item = backing_next(item));)

/* Each function creates a backing, or returns NULL and stores the reason in `cause`. */
struct backing *backing_move_pages(uint64_t start, uint64_t end, bool may_be_huge,
                                   enum unmapped_cause *cause);
struct backing *backing_use_file(const struct file_extent *extent, bool is_to_be_sealed,
                                 enum unmapped_cause *cause);

/*
 * Makes the engine reach the region through the backing. `cause` tells the daemon why any remaining
 * part of the region is not mapped.
 */
bool backing_attach(struct backing *backing, struct soft_mr *mr, enum unmapped_cause cause);

/* Detaches the region in the library alone. The daemon is not told. */
void backing_detach(struct soft_mr *mr);

bool backing_has_regions(const struct backing *backing);

/*
 * Has the daemon unmap every segment, and moves the pages back. Returns false if the pages must
 * stay moved for now.
 */
bool backing_release(struct backing *backing);

/* Has the daemon unmap all of one context's segments. */
void backing_unmap_from_context(const struct soft_context *context);

/*
 * Gives the child of a fork private copies of moved pages, and forgets every backing. Call it
 * before anything writes to the heap, which may lie in pages that the parent still shares.
 */
void backing_after_fork_in_child(void);
