/* Looking at the memory that a program asks to register. */
#include <sys/mman.h>

#include "tenant/memory/map_lock.h"
#include "tenant/memory/pages.h"
#include "tenant/memory/userfault.h"
#include "tenant/verbs/region.h"

#define OFFERED_FILE_NAME "/memfd:fairverbs (deleted)"
/* In a longer range only the last page of each mapping is tried, where a file's end would show. */
#define MOST_BYTES_PROBED (4 * MIB)

static bool has_pages(uint64_t start, uint64_t end)
{
    start = align_down(end - start > MOST_BYTES_PROBED ? end - 1 : start, getpagesize());
    return OWN_CALL(SYS_madvise, start, end - start, MADV_POPULATE_READ) == 0;
}

/* Watching only a part would split the mapping, and a raw mremap across the parts would fail. */
static void watch(const struct mapping *mapping)
{
    if (!(mapping->is_shared && pages_were_moved(mapping)) && maps_have_room())
        userfault_watch(WATCH_REGISTERED, mapping->start, mapping->end);
}

int survey_range(uint64_t address, uint64_t size, int protection, struct survey *survey)
{
    uint64_t covered = address, end = address + size, most_bytes = 0;
    struct mapping mapping;
    struct maps maps;

    *survey = (struct survey){0};
    if (size == 0)
        return 0;
    if (!maps_open(&maps)) {
        survey->has_private = true;
        return has_pages(address, end) ? 0 : -EFAULT;
    }
    while (covered < end && maps_find(&maps, covered, &mapping) && mapping.start <= covered) {
        uint64_t held_end = min_u64(mapping.end, end);
        bool is_moved = mapping.is_shared && pages_were_moved(&mapping);

        if ((protection & ~mapping.protection) || !has_pages(covered, held_end))
            break;
        watch(&mapping);
        survey->has_moved |= is_moved;
        survey->has_anonymous |= pages_seem_anonymous(&mapping);
        survey->has_private |= is_moved || !mapping.is_shared;
        if (held_end - covered > most_bytes) {
            most_bytes = held_end - covered;
            survey->is_offered = mapping.is_shared && strcmp(mapping.name, OFFERED_FILE_NAME) == 0;
            survey->largest = mapping;
            survey->largest.name = "";
            survey->largest.is_shared &= !is_moved;
        }
        covered = held_end;
    }
    maps_close(&maps);
    return covered == end ? 0 : -EFAULT;
}
