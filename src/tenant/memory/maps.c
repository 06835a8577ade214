#include "tenant/memory/maps.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/util.h"

/* The kernel's PROCMAP_QUERY, which is newer than the headers that we build with. */
struct map_query {
    uint64_t size, flags, address;
    uint64_t start, end, access, page_size, file_offset, inode;
    uint32_t major, minor, name_size, build_id_size;
    uint64_t name, build_id;
};

#define MAP_QUERY _IOWR('f', 17, struct map_query)
#define QUERY_SHARED 0x08 /* The bits below it are those of PROT_*. */
#define QUERY_OR_NEXT 0x10

/* Half of what Linux allows by default. */
#define MAX_MAPPINGS 32768
#define CALLS_BETWEEN_COUNTS 8192

bool maps_open(struct maps *maps)
{
    maps->is_detailed = false;
    return proc_open(&maps->file, AT_FDCWD, "/proc/thread-self/maps");
}

bool maps_open_detailed(struct maps *maps)
{
    maps->is_detailed = true;
    return proc_open(&maps->file, AT_FDCWD, "/proc/thread-self/smaps");
}

void maps_close(struct maps *maps)
{
    proc_close(&maps->file);
}

/* A line reads: 7f2c1000-7f2c3000 rw-s 00000000 00:01 1042    /memfd:name (deleted) */
static bool read_next(struct maps *maps, struct mapping *mapping)
{
    char *at = proc_next_line(&maps->file);

    if (!at)
        return false;
    *mapping = (struct mapping){.name = maps->name};
    mapping->start = strtoull(at, &at, 16);
    mapping->end = strtoull(at + 1, &at, 16);
    mapping->protection = (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0) |
                          (at[3] == 'x' ? PROT_EXEC : 0);
    mapping->is_shared = at[4] == 's';
    mapping->file_offset = strtoull(at + 5, &at, 16);

    unsigned major = strtoul(at, &at, 16);
    unsigned minor = strtoul(at + 1, &at, 16);
    mapping->device = makedev(major, minor);
    mapping->inode = strtoull(at, &at, 10);
    at += strspn(at, " ");
    *(char *)mempcpy(maps->name, at, strnlen(at, sizeof(maps->name) - 1)) = '\0';
    return !maps->is_detailed || attributes_read(&maps->file, &mapping->attributes);
}

static bool look_up(struct maps *maps, uint64_t address, struct mapping *mapping)
{
    struct map_query query = {.size = sizeof(query),
                              .flags = QUERY_OR_NEXT,
                              .address = address,
                              .name_size = sizeof(maps->name),
                              .name = (uintptr_t)maps->name};

    *maps->name = '\0';
    if (ioctl(maps->file.fd, MAP_QUERY, &query))
        return false;
    *mapping = (struct mapping){.start = query.start,
                                .end = query.end,
                                .file_offset = query.file_offset,
                                .device = makedev(query.major, query.minor),
                                .inode = query.inode,
                                .protection = (int)query.access & (QUERY_SHARED - 1),
                                .is_shared = query.access & QUERY_SHARED,
                                .name = maps->name};
    return true;
}

/* The ioctl fails before Linux 6.11, and for a long name. The file is then read line by line. */
bool maps_find(struct maps *maps, uint64_t address, struct mapping *mapping)
{
    bool is_found = !maps->is_detailed && look_up(maps, address, mapping);

    while (!is_found && read_next(maps, mapping))
        is_found = mapping->end > address;
    return is_found;
}

bool maps_next_within(struct maps *maps, uint64_t high, struct mapping *mapping)
{
    uint64_t low = mapping->end;

    if (low >= high || !maps_find(maps, low, mapping) || mapping->start >= high)
        return false;
    if (mapping->start < low) {
        mapping->file_offset += low - mapping->start;
        mapping->start = low;
    }
    mapping->end = min_u64(mapping->end, high);
    return true;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool mapping_is_of_moved_pages(const struct mapping *mapping)
{
    return starts_with(mapping->name, "/memfd:" MOVED_FILE_NAME " ");
}

bool mapping_seems_anonymous(const struct mapping *mapping)
{
    const char *name = mapping->name;

    return mapping_is_of_moved_pages(mapping) ||
           (!mapping->is_shared &&
            (!*name || strcmp(name, "[heap]") == 0 || starts_with(name, "[anon:") ||
             starts_with(name, "/anon_hugepage ")));
}

bool maps_find_gap(const struct file_extent *extent, uint64_t *start, uint64_t *end)
{
    struct maps maps;

    *start = max_u64(*start, extent->start);
    *end = min_u64(*end, extent->end);
    if (!maps_open(&maps))
        return *start < *end;
    maps_for_each (mapping, &maps, *start, *end) {
        if (!mapping_shares_file(&mapping, extent) ||
            mapping.start - mapping.file_offset != extent->start - extent->file_offset)
            continue;
        if (mapping.start > *start) {
            *end = mapping.start;
            break;
        }
        *start = mapping.end;
    }
    maps_close(&maps);
    return *start < *end;
}

/*
 * Counting takes milliseconds in a large process, so it is done rarely. Each caller adds at most
 * two mappings, so the limit cannot be reached between counts.
 */
bool maps_have_room(void)
{
    static uint32_t calls, count;
    struct maps maps;

    if (++calls % CALLS_BETWEEN_COUNTS == 0 && maps_open(&maps)) {
        for (count = 0; proc_next_line(&maps.file);)
            count++;
        maps_close(&maps);
    }
    return count < MAX_MAPPINGS;
}
