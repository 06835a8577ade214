/*
 * Moving a program's private pages onto a memfd that the engine can map, and back, while the
 * program runs. docs/reference/memory.md explains the method and its hazards. Hold process_lock(),
 * except where a function says otherwise.
 */
#pragma once

#include "abi/memory_path.h"
#include "base/interval_tree.h"
#include "tenant/memory/maps.h"

struct moved_pages {
    struct file_extent extent;
    struct interval pages; /* The same addresses, for ranges.h. */
    int fd;
    int child_fd; /* During a fork that the pages stay moved for: the child's copy. Otherwise -1. */
    void *spare; /* One page of the file. Once that is sealed, writable views can only be copied. */
};

/*
 * Moves the longest stretch of the whole pages in [start, end) that can be moved. Returns false,
 * with the cause and nothing changed, if there is none. Only an operator's daemon maps huge pages.
 */
bool pages_move(uint64_t start, uint64_t end, bool may_be_huge, struct moved_pages *moved,
                enum unmapped_cause *cause);

/* Whether something may have pinned the pages since they were moved. */
bool pages_must_stay_moved(const struct moved_pages *moved);

/*
 * Makes private again whatever still maps the file, once the engine has let go of it. Returns false
 * if that is not safe now; the pages then stay moved, and the call should be repeated later.
 */
bool pages_move_back(struct moved_pages *moved);

/* For pages that have to stay moved across a fork: the child gets a copy from before the fork. */
void pages_before_fork(struct moved_pages *moved);
void pages_after_fork_in_parent(struct moved_pages *moved);
void pages_after_fork_in_child(const struct moved_pages *shared);

/* The rest may be called by any thread, and need no process_lock(). */

bool pages_advice_discards(int advice);

/* Does to moved pages what such advice does to private ones. Hold the map lock, shared. */
void pages_discard(uint64_t address, uint64_t size, int advice);
