#include "tenant/verbs/maps.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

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

static bool open_lines(struct maps *lines, const char *path)
{
    *lines = (struct maps){.file = fopen(path, "re")};
    return lines->file;
}

static bool next_line(struct maps *lines)
{
    return getline(&lines->line, &lines->capacity, lines->file) > 0;
}

bool maps_open(struct maps *maps)
{
    return open_lines(maps, "/proc/thread-self/maps");
}

/* A line reads: 7f2c1000-7f2c3000 rw-s 00000000 00:01 1042    /memfd:name (deleted) */
bool maps_next(struct maps *maps, struct mapping *mapping)
{
    char *at;

    if (!next_line(maps))
        return false;
    mapping->start = strtoull(maps->line, &at, 16);
    mapping->end = strtoull(at + 1, &at, 16);
    mapping->protection = (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0) |
                          (at[3] == 'x' ? PROT_EXEC : 0);
    mapping->is_shared = at[4] == 's';
    mapping->file_offset = strtoull(at + 5, &at, 16);

    unsigned major = strtoul(at, &at, 16);
    unsigned minor = strtoul(at + 1, &at, 16);
    mapping->device = makedev(major, minor);
    mapping->inode = strtoull(at, &at, 10);
    at[strcspn(at, "\n")] = '\0';
    mapping->name = at + strspn(at, " ");
    return true;
}

static bool look_up(struct maps *maps, uint64_t address, struct mapping *mapping)
{
    struct map_query query = {.size = sizeof(query),
                              .flags = QUERY_OR_NEXT,
                              .address = address,
                              .name_size = sizeof(maps->name),
                              .name = (uintptr_t)maps->name};

    if (ioctl(fileno(maps->file), MAP_QUERY, &query))
        return false;
    *mapping = (struct mapping){.start = query.start,
                                .end = query.end,
                                .file_offset = query.file_offset,
                                .device = makedev(query.major, query.minor),
                                .inode = query.inode,
                                .protection = (int)query.access & (QUERY_SHARED - 1),
                                .is_shared = query.access & QUERY_SHARED,
                                .name = query.name_size ? maps->name : ""};
    return true;
}

/* Before Linux 6.11, and for a long name, it has to read all the lines up to that one. */
bool maps_find(struct maps *maps, uint64_t address, struct mapping *mapping)
{
    bool is_found = look_up(maps, address, mapping);

    while (!is_found && maps_next(maps, mapping))
        is_found = mapping->end > address;
    return is_found;
}

void maps_close(struct maps *maps)
{
    free(maps->line);
    fclose(maps->file);
}

static void read_field(const char *line, const char *label, uint64_t *value)
{
    if (strncmp(line, label, strlen(label)) == 0)
        *value = strtoull(line + strlen(label), NULL, 10);
}

bool process_status_read(struct process_status *status)
{
    struct maps lines;

    *status = (struct process_status){0};
    if (!open_lines(&lines, "/proc/thread-self/status"))
        return false;
    /* "Threads:" comes after "VmPin:". */
    while (!status->threads && next_line(&lines)) {
        read_field(lines.line, "VmPin:", &status->pinned_kib);
        read_field(lines.line, "Threads:", &status->threads);
    }
    maps_close(&lines);
    return status->threads;
}
