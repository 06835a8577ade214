/*
 * Moves a running program's private pages onto a memfd that the engine can map, and back again.
 * pages.c explains the method, and docs/reference/memory.md its limits.
 *
 * The program's threads and the map thread call these functions under process_lock(), except where
 * a function says otherwise. A move takes the map lock exclusively.
 */
#pragma once

#include "abi/memory_path.h"
#include "base/interval_tree.h"
#include "tenant/memory/maps.h"

struct moved_pages {
    struct file_extent extent;
    struct interval pages; /* The same addresses, for ranges.h. */
    int fd;
    /* The child's copy, during a fork across which the pages stay moved. Otherwise -1. */
    int child_fd;
    /*
     * A writable mapping of one page of the file. Once the file is sealed, a new writable mapping
     * can be made only by duplicating this one with mremap().
     */
    void *spare;
};

/*
 * Moves the longest run of movable whole pages in [start, end), or as much of that run as it can.
 * Returns false with the cause if nothing was moved. Set `may_be_huge` only for an operator, since
 * the daemon maps no other tenant's hugetlb pages.
 */
bool pages_move(uint64_t start, uint64_t end, bool may_be_huge, struct moved_pages *moved,
                enum unmapped_cause *cause);

/* Whether something may have pinned the pages since they were moved, or /proc cannot be read. */
bool pages_must_stay_moved(const struct moved_pages *moved);

/*
 * Replaces every remaining mapping of the file by private memory. The engine must have unmapped the
 * file. Returns false if that is not safe now: the pages then stay moved, and the caller should try
 * again later.
 */
bool pages_move_back(struct moved_pages *moved);

/* For pages that must stay moved across a fork. The child gets a copy that is made beforehand. */
void pages_before_fork(struct moved_pages *moved);
void pages_after_fork_in_parent(struct moved_pages *moved);
void pages_after_fork_in_child(const struct moved_pages *shared);

/* The rest may be called by any thread, and need no process_lock(). */

bool pages_advice_discards(int advice);

/* Gives moved pages the effect that such advice has on private pages. Hold the map lock shared. */
void pages_discard(uint64_t address, uint64_t size, int advice);
