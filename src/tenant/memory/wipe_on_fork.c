#include "tenant/memory/wipe_on_fork.h"

#include <sys/mman.h>

#include "base/spinlock.h"
#include "tenant/memory/map_lock.h"

#define MAX_EXTENTS 256

/* An extent is unused if it is empty. */
static struct wipe_extent {
    ino_t inode;
    uint64_t start, end; /* Offsets into the file. */
} extents[MAX_EXTENTS];

static struct spinlock lock;
static atomic_bool is_in_use;

static struct wipe_extent extent_of(const struct mapping *mapping)
{
    return (struct wipe_extent){mapping->inode, mapping->file_offset,
                                mapping->file_offset + mapping->end - mapping->start};
}

static bool add(struct wipe_extent added)
{
    for (struct wipe_extent *extent = extents; extent < extents + MAX_EXTENTS; extent++) {
        if (extent->start >= extent->end) {
            *extent = added;
            is_in_use = true;
            return true;
        }
    }
    return false;
}

static bool subtract(struct wipe_extent hole)
{
    for (struct wipe_extent *extent = extents; extent < extents + MAX_EXTENTS; extent++) {
        if (extent->inode != hole.inode || extent->start >= hole.end || extent->end <= hole.start)
            continue;
        if (extent->end > hole.end && !add((struct wipe_extent){hole.inode, hole.end, extent->end}))
            return false;
        extent->end = hole.start;
    }
    return true;
}

bool wipe_on_fork_advise(uint64_t start, uint64_t end, bool wipes)
{
    struct maps maps;
    bool is_done = true;

    if (!maps_open(&maps))
        return false;
    maps_for_each (mapping, &maps, start, end) {
        if (!mapping.inode) {
            is_done &= OWN_CALL(SYS_madvise, mapping.start, mapping.end - mapping.start,
                                wipes ? MADV_WIPEONFORK : MADV_KEEPONFORK) == 0;
            continue;
        }
        spin_lock(&lock);
        is_done &= subtract(extent_of(&mapping)) && (!wipes || add(extent_of(&mapping)));
        spin_unlock(&lock);
    }
    maps_close(&maps);
    return is_done;
}

/* Calls `act`, if it is not NULL, on each part of the mapping that has the advice. */
static bool visit(const struct mapping *mapping, void (*act)(const struct mapping *part))
{
    struct wipe_extent whole = extent_of(mapping);
    bool has_any = false;

    for (size_t i = 0; is_in_use && i < MAX_EXTENTS; i++) {
        uint64_t start = max_u64(extents[i].start, whole.start);
        uint64_t end = min_u64(extents[i].end, whole.end);
        struct mapping part = *mapping;

        if (extents[i].inode != whole.inode || start >= end)
            continue;
        has_any = true;
        part.start += start - whole.start;
        part.end = part.start + end - start;
        if (act)
            act(&part);
    }
    return has_any;
}

bool wipe_on_fork_applies(const struct mapping *mapping)
{
    return visit(mapping, NULL);
}

static void advise_kernel(const struct mapping *part)
{
    OWN_CALL(SYS_madvise, part->start, part->end - part->start, MADV_WIPEONFORK);
}

void wipe_on_fork_pass_to_kernel(const struct mapping *former)
{
    visit(former, advise_kernel);
}

static void wipe(const struct mapping *part)
{
    OWN_CALL(SYS_mmap, part->start, part->end - part->start, part->protection,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
    advise_kernel(part);
}

void wipe_on_fork_in_child(void)
{
    struct maps maps;

    lock = (struct spinlock){0};
    if (!is_in_use || !maps_open(&maps))
        return;
    maps_for_each (mapping, &maps, 0, UINT64_MAX) {
        if (mapping_is_of_moved_pages(&mapping))
            visit(&mapping, wipe);
    }
    maps_close(&maps);
}
