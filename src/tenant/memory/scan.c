#include "tenant/memory/scan.h"

#include <errno.h>
#include <sys/mman.h>

#include "tenant/memory/map_lock.h"
#include "tenant/memory/userfault.h"

#define OFFERED_FILE_NAME "/memfd:fairverbs (deleted)"
/*
 * Of a longer part of a mapping, only the last page is probed. That finds a file that is too short.
 */
#define MAX_BYTES_PROBED (4 * MIB)

/* The untouched part of a range is estimated from SAMPLES pages, and only in a range this long. */
#define MIN_BYTES_SAMPLED (16 * MIB)
#define SAMPLES 61

static uint64_t estimate_untouched(uint64_t address, uint64_t size)
{
    uint64_t step = size / SAMPLES, untouched = 0;

    for (uint64_t i = 0; size >= MIN_BYTES_SAMPLED && i < SAMPLES; i++) {
        unsigned char state = 1;

        mincore((void *)align_down(address + i * step + step / 2, getpagesize()), 1, &state);
        untouched += state & 1 ? 0 : step;
    }
    return untouched;
}

static bool has_pages(uint64_t start, uint64_t end)
{
    start = align_down(end - start > MAX_BYTES_PROBED ? end - 1 : start, getpagesize());
    return OWN_CALL(SYS_madvise, start, end - start, MADV_POPULATE_READ) == 0;
}

/* A program that offers a memfd by its name has promised not to shrink it. */
static bool can_be_truncated(const struct mapping *mapping)
{
    return mapping->inode && !mapping_seems_anonymous(mapping) &&
           strcmp(mapping->name, OFFERED_FILE_NAME) != 0 &&
           strcmp(mapping->name, "/dev/zero (deleted)") != 0 &&
           strncmp(mapping->name, "/SYSV", strlen("/SYSV")) != 0 &&
           strncmp(mapping->name, "/anon_hugepage", strlen("/anon_hugepage")) != 0;
}

/*
 * Watches the whole mapping. Watching a part would split it, and a raw mremap() across the parts
 * would then fail.
 */
static void watch(const struct mapping *mapping)
{
    if (!(mapping->is_shared && mapping_is_of_moved_pages(mapping)) && maps_have_room())
        userfault_watch(WATCH_REGISTERED, mapping->start, mapping->end);
}

static int scan_range(uint64_t address, uint64_t size, int protection, bool probes,
                      struct memory_scan *scan)
{
    uint64_t covered = address, end = address + size, max_bytes = 0;
    struct mapping mapping;
    struct maps maps;

    *scan = (struct memory_scan){0};
    if (size == 0)
        return 0;
    if (!maps_open(&maps)) {
        scan->has_private = true;
        return probes && has_pages(address, end) ? 0 : -EFAULT;
    }
    while (covered < end && maps_find(&maps, covered, &mapping) && mapping.start <= covered) {
        uint64_t held_end = min_u64(mapping.end, end);
        bool is_moved = mapping.is_shared && mapping_is_of_moved_pages(&mapping);

        if ((protection & ~mapping.protection) || (probes && !has_pages(covered, held_end)))
            break;
        watch(&mapping);
        if (!mapping.is_shared && (mapping.protection & PROT_WRITE) &&
            mapping_seems_anonymous(&mapping))
            scan->untouched_bytes += estimate_untouched(covered, held_end - covered);
        scan->has_truncatable_file |= can_be_truncated(&mapping);
        scan->has_moved |= is_moved;
        scan->has_anonymous |= mapping_seems_anonymous(&mapping);
        scan->has_private |= is_moved || !mapping.is_shared;
        if (held_end - covered > max_bytes) {
            max_bytes = held_end - covered;
            scan->is_offered_memfd =
                mapping.is_shared && strcmp(mapping.name, OFFERED_FILE_NAME) == 0;
            scan->largest = mapping;
            scan->largest.name = "";
            scan->largest.is_shared &= !is_moved;
        }
        covered = held_end;
    }
    maps_close(&maps);
    return covered == end ? 0 : -EFAULT;
}

int scan_memory(uint64_t address, uint64_t size, int protection, struct memory_scan *scan)
{
    return scan_range(address, size, protection, true, scan);
}

int scan_mappings(uint64_t address, uint64_t size, int protection, struct memory_scan *scan)
{
    return scan_range(address, size, protection, false, scan);
}
