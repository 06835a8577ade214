/*
 * The files behind registered memory that daemons have mapped: the memfds onto which we have moved
 * pages, and the program's own shared files. Hold process_lock().
 */
#pragma once

#include "tenant/fv0/mr/mr.h"
#include "tenant/memory/pages.h"

struct backing {
    enum backing_kind {
        BACKING_UNUSED,
        BACKING_MOVED,
        BACKING_PROGRAM_FILE,
        BACKING_SEALED, /* A program's file that a daemon has sealed, and could not map again. */
    } kind;
    struct file_extent extent;
    struct moved_pages pages; /* Only for BACKING_MOVED. */
    struct list segments;
};

/* One context's mapping of a backing. */
struct backing_segment {
    struct list link;
    struct backing *backing;
    struct soft_context *context;
    uint32_t handle;
    struct list mrs;
};

/* The next backing in use after `previous`, which may be NULL. NULL after the last. */
struct backing *backing_next(struct backing *previous);

// NOLINTNEXTLINE(bugprone-macro-parentheses): `item` appears in a declaration.
#define for_each_backing(item) for (struct backing *item = NULL; (item = backing_next(item));)

/* Each returns NULL, with the cause, if it cannot make one. */
struct backing *backing_move_pages(uint64_t start, uint64_t end, bool may_be_huge,
                                   enum unmapped_cause *cause);
struct backing *backing_use_file(const struct file_extent *extent, bool is_to_be_sealed,
                                 enum unmapped_cause *cause);

/* Has the engine reach the region through the backing. `cause` is for the rest of the region. */
bool backing_attach(struct backing *backing, struct soft_mr *mr, enum unmapped_cause cause);

/* Only removes the region from the library's records. */
void backing_detach(struct soft_mr *mr);

bool backing_has_regions(const struct backing *backing);

/* Takes it from every daemon, and moves its pages back. Returns false if they have to stay moved.
 */
bool backing_release(struct backing *backing);

/* Takes every backing from one context's daemon. */
void backing_unmap_from_context(const struct soft_context *context);

/* In the child of a fork, before anything else touches memory that may be the parent's. */
void backing_after_fork_in_child(void);
