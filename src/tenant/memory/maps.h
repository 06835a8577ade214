/*
 * Reads the process's mappings from /proc. Nothing here allocates, so any thread may call it from
 * inside a hook. Only maps_have_room() has state, and needs process_lock().
 */
#pragma once

#include <sys/types.h>

#include "tenant/memory/attributes.h"
#include "tenant/memory/proc.h"

struct mapping {
    uint64_t start, end;
    uint64_t file_offset;
    dev_t device;
    ino_t inode; /* Zero for anonymous memory. */
    int protection;
    bool is_shared;
    const char *name;                 /* Valid until the next mapping is read. */
    struct vma_attributes attributes; /* Only from maps_open_detailed(). */
};

struct maps {
    struct proc_file file;
    bool is_detailed;
    char name[128];
};

/* Each returns false if /proc cannot be read, and there is then nothing to close. */
bool maps_open(struct maps *maps);
/* Reads smaps, which is slow: the kernel walks the page tables of every mapping that is read. */
bool maps_open_detailed(struct maps *maps);
void maps_close(struct maps *maps);

/* The first mapping that ends above `address`, which must lie above the previous result. */
bool maps_find(struct maps *maps, uint64_t address, struct mapping *mapping);

/* Visits as `item` each mapping that overlaps [low, high), cut to that range. */
#define maps_for_each(item, maps, low, high) \
    for (struct mapping item = {.end = (low)}; maps_next_within(maps, high, &(item));)

bool maps_next_within(struct maps *maps, uint64_t high, struct mapping *mapping);

#define MOVED_FILE_NAME "fairverbs-moved"

/* Whether it maps a memfd onto which the library has moved pages. */
bool mapping_is_of_moved_pages(const struct mapping *mapping);

/* Whether it is private anonymous memory as far as the program knows. That includes moved pages. */
bool mapping_seems_anonymous(const struct mapping *mapping);

/* A part of a file, and the addresses [start, end) at which the process mapped it shared. */
struct file_extent {
    dev_t device;
    ino_t inode;
    uint64_t start, end, file_offset;
};

static inline bool mapping_shares_file(const struct mapping *mapping,
                                       const struct file_extent *extent)
{
    return mapping->is_shared && mapping->inode == extent->inode &&
           mapping->device == extent->device;
}

/*
 * Narrows [*start, *end) to its first gap: a run of the extent's addresses that no longer maps the
 * extent's bytes. Returns false if there is no gap.
 */
bool maps_find_gap(const struct file_extent *extent, uint64_t *start, uint64_t *end);

/* Whether the process is far enough below vm.max_map_count for the library to split mappings. */
bool maps_have_room(void);
