#include "tenant/memory/remap.h"

#include <errno.h>
#include <sys/mman.h>

#include "tenant/memory/map_lock.h"
#include "tenant/memory/maps.h"

/*
 * Returns where the range's last mapping starts, or zero unless the whole range seems anonymous and
 * has one protection.
 */
static uint64_t find_last_piece(uint64_t start, uint64_t end, bool *has_moved_pages)
{
    struct mapping last = {.end = start};
    struct maps maps;

    if (!maps_open(&maps))
        return 0;
    maps_for_each (mapping, &maps, start, end) {
        if (mapping.start != last.end || !mapping_seems_anonymous(&mapping) ||
            (last.start && mapping.protection != last.protection))
            break;
        *has_moved_pages |= mapping_is_of_moved_pages(&mapping);
        last = mapping;
    }
    maps_close(&maps);
    return last.end == end ? last.start : 0;
}

bool remap_range_is_anonymous(uint64_t start, uint64_t end, bool *has_moved_pages)
{
    *has_moved_pages = false;
    return find_last_piece(start, end, has_moved_pages);
}

static long fail(int error)
{
    errno = error;
    return -1;
}

static void move_pieces(uint64_t start, uint64_t end, uint64_t target, int flags)
{
    struct maps maps;

    if (!maps_open(&maps))
        return;
    maps_for_each (piece, &maps, start, end) {
        uint64_t size = piece.end - piece.start;

        OWN_CALL(SYS_mremap, piece.start, size, size, flags, target + piece.start - start);
    }
    maps_close(&maps);
}

/*
 * The last piece absorbs the change of size. It is remapped first, because only that step is likely
 * to fail.
 */
long remap_in_pieces(const unsigned long *arguments)
{
    uint64_t start = arguments[0], target = arguments[4];
    uint64_t end = start + align_up(arguments[1], getpagesize());
    uint64_t new_size = align_up(arguments[2], getpagesize());
    int flags = (int)arguments[3];
    bool has_moved_pages = false;
    uint64_t last = find_last_piece(start, min_u64(end, start + new_size), &has_moved_pages);
    uint64_t last_new_size = start + new_size - last;

    if (!last)
        return fail(EFAULT);
    if (!(flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) &&
        OWN_CALL(SYS_mremap, last, end - last, last_new_size) != -1)
        return (long)start;
    if (!(flags & MREMAP_MAYMOVE))
        return fail(ENOMEM);
    if (!(flags & MREMAP_FIXED))
        target = OWN_CALL(SYS_mmap, 0, new_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if ((long)target == -1)
        return -1;
    if (OWN_CALL(SYS_mremap, last, end - last, last_new_size, flags | MREMAP_FIXED,
                 target + last - start) == -1) {
        int error = errno;

        if (!(flags & MREMAP_FIXED))
            OWN_CALL(SYS_munmap, target, new_size);
        return fail(error);
    }
    move_pieces(start, last, target, flags | MREMAP_FIXED);
    return (long)target;
}
