/*
 * Tracks which pages of each registered region are still the pages that were registered.
 *
 * A NIC pins a region's pages, so its key never reaches memory that is mapped at those addresses
 * later. Staged copies and kernel copies go by address instead. So every page that the program
 * unmaps, replaces or discards is marked here as lost, and no such copy touches a lost page.
 *
 * Before a call that may take pages, ranges_begin_change() tells the engine to stage all copies for
 * the affected regions, and waits for the copies that are under way. The library checks each staged
 * copy with ranges_allow_copy(). After the call, ranges_end_change() marks what was lost.
 *
 * An on-demand region follows its addresses, so copies may touch any of its pages. A loss there
 * only tells the engine that its mapping of the region is out of date.
 *
 * Any thread may call these functions. One spinlock covers the state. Its holder never allocates
 * and never changes the memory map, so hooks and the userfaultfd's reader can always take it.
 */
#pragma once

#include <stdbool.h>

#include "abi/pages.h"
#include "base/interval_tree.h"
#include "base/list.h"

enum range_kind {
    RANGE_PRIVATE,
    RANGE_SHARED, /* Its mappings are all shared, and so keep their pages when discarded. */
    RANGE_DEVICE, /* A device's memory, which a kernel copy cannot reach. */
    RANGE_ON_DEMAND,
};

/* The pages under one registered region. */
struct tracked_range {
    struct interval pages;
    uint64_t serial; /* Ranges are numbered from 1 as they are added. */
    enum range_kind kind;
    atomic_bool has_lost_pages;
    atomic_bool may_be_unreadable; /* mprotect() may have removed read access from a page. */
    _Atomic uint32_t changes;      /* How many calls that may take its pages are under way. */
    _Atomic uint64_t *lost;        /* A bit for each page. NULL for an on-demand range. */
    struct kernel_copy_interlock *interlock; /* NULL until the region has a handle. */
    uint32_t handle;
    bool is_staged_only; /* The range is counted in the interlock's `staged_only`. */
};

/* An engine that reaches this process's memory, and that ranges_pause() must tell. */
struct engine_link {
    struct list link;
    struct kernel_copy_interlock *interlock;
    int socket; /* The connection to the daemon, which hangs up if the daemon dies. */
};

void ranges_add_engine(struct engine_link *engine);
void ranges_remove_engine(struct engine_link *engine);

/* Returns 0 or -ENOMEM. */
int ranges_add(struct tracked_range *range, uint64_t address, uint64_t size, enum range_kind kind);
/* Gives the range its region's handle, by which the engine is told when to stage. */
void ranges_bind(struct tracked_range *range, struct kernel_copy_interlock *interlock,
                 uint32_t handle);
void ranges_remove(struct tracked_range *range);

/* Moved pages are tracked separately: they need the hooks too, and may outlast their regions. */
void ranges_add_moved(struct interval *pages);
void ranges_remove_moved(struct interval *pages);

/* The first function is a quick test that takes no lock, and can give a false positive. */
bool ranges_may_overlap(uint64_t start, uint64_t end);
bool ranges_overlap_registered(uint64_t start, uint64_t end);
bool ranges_overlap_moved(uint64_t start, uint64_t end);

/*
 * Narrows [*start, *end) to the first range in it whose pages a NIC would have pinned, which is any
 * but an on-demand range. Returns false if there is none.
 */
bool ranges_find_registered(uint64_t *start, uint64_t *end);

/*
 * Brackets staged copies. If the first function returns false, copies are paused: make none, and do
 * not call the second.
 */
bool ranges_begin_copies(void);
void ranges_end_copies(void);

/* Whether a staged copy may touch these bytes. */
bool ranges_allow_copy(const struct tracked_range *range, uint64_t address, uint64_t size);
/* The same for a store by the CPU, which must also not race with an unmapping. */
bool ranges_allow_store(const struct tracked_range *range, uint64_t address, uint64_t size);

/*
 * Whether the CPU can read all of the range without a fault. That stays so while
 * `ranges_generation` keeps the value that it had before the call.
 */
bool ranges_is_readable(const struct tracked_range *range);
extern _Atomic uint64_t ranges_generation;

/* Returns once no staged copy or kernel copy is under way. None starts until every pause ends. */
void ranges_pause(void);
void ranges_resume(void);

/* The pages that a call unmaps, replaces or discards. */
struct page_loss {
    uint64_t start, end;
    uint64_t serial;    /* Ranges with a higher serial were registered later, and are unaffected. */
    bool spares_shared; /* The call discards only private pages. */
    bool spares_pinned; /* The call changes only the protection, which a pinned page ignores. */
};

/* Describes a loss that affects the ranges which exist now. */
struct page_loss ranges_describe_loss(uint64_t start, uint64_t end);

/* For a loss that has already happened. */
void ranges_mark_lost(struct page_loss loss);

/*
 * Like ranges_mark_lost(), for a loss that is learned from a userfaultfd. `take` reads the event,
 * which lets the blocked call return, so it runs under the lock and with copies paused. It returns
 * false if there is no loss.
 */
void ranges_mark_lost_atomically(bool (*take)(struct page_loss *loss, int argument), int argument);

/* A call that may take pages. Copies that touch those pages fail from its beginning to its end. */
struct map_change {
    struct list link;
    struct page_loss loss;
};

void ranges_begin_change(struct map_change *change, struct page_loss loss);
/*
 * The call took the pages from `lost_start` to the end of its range. A start beyond that end means
 * none.
 */
void ranges_end_change(struct map_change *change, uint64_t lost_start);

/* Only for an on-demand range of which the engine has no mapping. */
void ranges_forget_losses(struct tracked_range *range);

void ranges_note_unreadable(uint64_t start, uint64_t end);

/* Forgets every range. The child of a fork can only deregister its parent's regions. */
void ranges_reset_in_child(void);

/* Moves back the moved pages that overlap the range. The caller does not hold the map lock. */
typedef void move_back_function(uint64_t start, uint64_t end);
