/*
 * Which pages of each registered region are still the ones that were registered.
 *
 * A NIC pins a region's pages, so its key never reaches memory that is mapped there later. Staged
 * copies and kernel copies go by address instead. So every page that the program unmaps, replaces
 * or discards is marked here as lost, and no such copy touches a lost page.
 *
 * Any thread may call these functions. One spinlock covers the state. Its holder never allocates
 * and never changes the memory map, so that hooks and the userfaultfd's reader can always take it.
 */
#pragma once

#include <stdbool.h>

#include "abi/pages.h"
#include "base/interval_tree.h"
#include "base/list.h"

/* The pages under one registered region. */
struct tracked_range {
    struct interval pages;
    uint64_t serial; /* Ranges are numbered as they are added. Zero: it is in no tree. */
    bool is_shared;  /* Its mappings are all shared, and so keep their pages when discarded. */
    atomic_bool has_lost_pages;
    atomic_bool may_be_unreadable; /* mprotect() has taken reading away from some page. */
    _Atomic uint32_t changes;      /* How many calls that may take its pages are under way. */
    _Atomic uint64_t *lost;        /* A bit for each page. */
    struct kernel_copy_interlock *interlock; /* NULL until the region has a handle. */
    uint32_t handle;
};

/* An engine that may make kernel copies in this process. */
struct engine_link {
    struct list link;
    struct kernel_copy_interlock *interlock;
    int socket; /* It hangs up if the daemon dies. */
};

void ranges_add_engine(struct engine_link *engine);
void ranges_remove_engine(struct engine_link *engine);

/* Returns 0 or -ENOMEM. */
int ranges_add(struct tracked_range *range, uint64_t address, uint64_t size, bool is_shared);
void ranges_bind(struct tracked_range *range, struct kernel_copy_interlock *interlock,
                 uint32_t handle);
void ranges_remove(struct tracked_range *range);

/* Moved pages need the hooks too, and may outlast their regions. */
void ranges_add_moved(struct interval *pages);
void ranges_remove_moved(struct interval *pages);

/* A quick test that takes no lock, and may say yes wrongly. */
bool ranges_may_overlap(uint64_t start, uint64_t end);
bool ranges_overlap_registered(uint64_t start, uint64_t end);
bool ranges_overlap_moved(uint64_t start, uint64_t end);

/* The registered pages that come first in [*start, *end). Returns false if there are none. */
bool ranges_find_registered(uint64_t *start, uint64_t *end);

/* Staged copies are made between these two calls. The first returns false if they are paused. */
bool ranges_begin_copies(void);
void ranges_end_copies(void);

/* Whether a staged copy may touch these bytes. */
bool ranges_allow_copy(const struct tracked_range *range, uint64_t address, uint64_t size);

/*
 * Whether the CPU can read all of the range without a fault. That stays so while
 * `ranges_generation` keeps the value that it had before the call.
 */
bool ranges_is_readable(const struct tracked_range *range);
extern _Atomic uint64_t ranges_generation;

/* Returns once no copy by address is under way. None starts until every pause has ended. */
void ranges_pause(void);
void ranges_resume(void);

/* The pages that a call takes, and from which ranges. */
struct page_loss {
    uint64_t start, end;
    uint64_t serial;    /* Ranges after this one were registered on the new pages. */
    bool spares_shared; /* The call discards only private pages. */
};

/* A loss for the ranges that exist now. */
struct page_loss ranges_describe_loss(uint64_t start, uint64_t end);

/* For a loss that has already happened. */
void ranges_mark_lost(struct page_loss loss);

/* The same for a loss that `take` lets happen and describes. `take` returns false if it has none.
 */
void ranges_mark_lost_atomically(bool (*take)(struct page_loss *loss, int argument), int argument);

/* A call that may take pages. Copies that touch those pages fail from its beginning to its end. */
struct map_change {
    struct list link;
    struct page_loss loss;
};

void ranges_begin_change(struct map_change *change, struct page_loss loss);
/* The call took the pages from `lost_start` to the end of its range, which may be none. */
void ranges_end_change(struct map_change *change, uint64_t lost_start);

void ranges_note_unreadable(uint64_t start, uint64_t end);

/* The child of a fork cannot use its parent's regions, and only deregisters them. */
void ranges_reset_in_child(void);

/* Moves back the moved pages that overlap the range. The caller does not hold the map lock. */
typedef void move_back_function(uint64_t start, uint64_t end);
