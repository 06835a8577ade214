#include "tenant/fv0/mr/backing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tenant/memory/map_lock.h"

#define MAX_BACKINGS 1024
/* Each move keeps a descriptor open. Moves may take a quarter of the process's limit. */
#define MAX_MOVES 256
#define DESCRIPTOR_FRACTION 4

/*
 * Static, because heap memory could lie in moved pages, which a new child shares with its parent.
 */
static struct backing backings[MAX_BACKINGS];
static struct backing *backings_end = backings;

struct backing *backing_next(struct backing *previous)
{
    for (struct backing *next = previous ? previous + 1 : backings; next < backings_end; next++) {
        if (next->kind != BACKING_UNUSED)
            return next;
    }
    return NULL;
}

static struct backing *find_unused(void)
{
    struct backing *backing = backings;

    while (backing < backings_end && backing->kind != BACKING_UNUSED)
        backing++;
    if (backing == backings + MAX_BACKINGS)
        return NULL;
    backings_end += backing == backings_end;
    list_init(&backing->segments);
    return backing;
}

static uint64_t count_moves(void)
{
    uint64_t moves = 0;

    for_each_backing (backing)
        moves += backing->kind == BACKING_MOVED;
    return moves;
}

static bool may_keep_descriptor(void)
{
    struct rlimit files;
    uint64_t moves = count_moves();

    return moves < MAX_MOVES && getrlimit(RLIMIT_NOFILE, &files) == 0 &&
           moves < files.rlim_cur / DESCRIPTOR_FRACTION;
}

struct backing *backing_move_pages(uint64_t start, uint64_t end, bool may_be_huge,
                                   enum unmapped_cause *cause)
{
    struct backing *backing = may_keep_descriptor() ? find_unused() : NULL;

    *cause = UNMAPPED_LIMIT;
    if (!backing || !pages_move(start, end, may_be_huge, &backing->pages, cause))
        return NULL;
    backing->kind = BACKING_MOVED;
    backing->extent = backing->pages.extent;
    /* A fork must be able to move the pages back, even if the program uses up its descriptors. */
    proc_keep_spare_descriptors(true);
    return backing;
}

struct backing *backing_use_file(const struct file_extent *extent, bool is_to_be_sealed,
                                 enum unmapped_cause *cause)
{
    struct backing *backing = find_unused();

    *cause = UNMAPPED_LIMIT;
    if (backing) {
        backing->kind = is_to_be_sealed ? BACKING_SEALED : BACKING_PROGRAM_FILE;
        backing->extent = *extent;
    }
    return backing;
}

struct file_search {
    const struct file_extent *extent;
    int flags, fd;
};

/*
 * Opens the path if it is the wanted file. It probes with O_PATH, because closing any other kind of
 * descriptor would release the program's record locks on that file.
 */
static bool try_path(int folder, const char *path, void *argument)
{
    struct file_search *search = argument;
    int fd = openat(folder, path, O_PATH | O_CLOEXEC);
    struct stat status;

    if (fd < 0)
        return false;
    if (fstat(fd, &status) == 0 && status.st_ino == search->extent->inode &&
        status.st_dev == search->extent->device)
        search->fd = search->flags == O_PATH ? fcntl(fd, F_DUPFD_CLOEXEC, 0)
                                             : openat(folder, path, search->flags | O_CLOEXEC);
    close(fd);
    return search->fd >= 0;
}

/*
 * Only a privileged process may open map_files, so the fallbacks are the file's name and the
 * program's open descriptors.
 */
static int open_program_file(const struct file_extent *extent, int flags)
{
    struct file_search search = {extent, flags, -1};
    struct mapping mapping;
    struct maps maps;
    char path[64];

    if (!maps_open(&maps))
        return -1;
    if (maps_find(&maps, extent->start, &mapping)) {
        snprintf(path, sizeof(path), "/proc/self/map_files/%" PRIx64 "-%" PRIx64, mapping.start,
                 mapping.end);
        if (!try_path(AT_FDCWD, path, &search) && !try_path(AT_FDCWD, mapping.name, &search))
            proc_any_entry("/proc/thread-self/fd", try_path, &search);
    }
    maps_close(&maps);
    return search.fd;
}

static int send_to_daemon(const struct backing *backing, struct soft_context *context,
                          uint32_t *handle)
{
    const struct file_extent *extent = &backing->extent;
    struct share_request range = {
        .file_offset = extent->file_offset,
        .size = extent->end - extent->start,
        .address = extent->start,
        .stays_unsealed = context->is_operator && backing->kind != BACKING_SEALED,
    };

    if (backing->kind == BACKING_MOVED)
        return context_map_segment(context, backing->pages.fd, &range, handle);
    if (!range.stays_unsealed && backing->kind != BACKING_SEALED)
        return -EPERM;

    /* The file is opened afresh, so that the daemon's seeks do not move the program's offset. */
    int fd = open_program_file(extent, range.stays_unsealed ? O_PATH : O_RDWR);
    if (fd < 0)
        return -ENOENT;

    /* Faulting the pages in here charges them to the tenant, and not to the daemon. */
    int error = OWN_CALL(SYS_madvise, range.address, range.size, MADV_POPULATE_READ)
                    ? -errno
                    : context_map_segment(context, fd, &range, handle);
    close(fd);
    return error;
}

static struct backing_segment *get_segment(struct backing *backing, struct soft_context *context)
{
    list_for_each (segment, &backing->segments, struct backing_segment, link) {
        if (segment->context == context)
            return segment;
    }

    struct backing_segment *segment = malloc(sizeof(*segment));
    if (!segment || send_to_daemon(backing, context, &segment->handle)) {
        free(segment);
        return NULL;
    }
    segment->backing = backing;
    segment->context = context;
    list_init(&segment->mrs);
    list_append(&backing->segments, &segment->link);
    return segment;
}

bool backing_attach(struct backing *backing, struct soft_mr *mr, enum unmapped_cause cause)
{
    struct backing_segment *segment = get_segment(backing, soft_context_of(mr->verbs.context));
    struct reply reply;

    if (!segment ||
        context_call(segment->context,
                     &(struct request){.type = REQUEST_ATTACH_MR,
                                       .attach_mr = {mr->verbs.handle, segment->handle, cause}},
                     &reply))
        return false;
    backing_detach(mr);
    mr->segment = segment;
    mr->is_mapped = true;
    ranges_generation++;
    list_append(&segment->mrs, &mr->segment_link);
    return true;
}

void backing_detach(struct soft_mr *mr)
{
    mr->segment = NULL;
    mr->is_mapped = false;
    list_remove(&mr->segment_link);
}

bool backing_has_regions(const struct backing *backing)
{
    list_for_each (segment, &backing->segments, struct backing_segment, link) {
        if (!list_is_empty(&segment->mrs))
            return true;
    }
    return false;
}

/*
 * The engine is about to reach the region by address again. Wherever the program has since mapped
 * other memory over the backing, the region's pages are lost.
 */
static void mark_gaps_lost(const struct soft_mr *mr)
{
    const struct interval *pages = &mr->range->pages;
    struct page_loss gap = {.start = pages->start, .end = pages->end, .serial = mr->range->serial};

    for (; maps_find_gap(&mr->segment->backing->extent, &gap.start, &gap.end);
         gap.start = gap.end, gap.end = pages->end)
        ranges_mark_lost(gap);
}

static void free_segment(struct backing_segment *segment)
{
    list_for_each (mr, &segment->mrs, struct soft_mr, segment_link)
        backing_detach(mr);
    list_remove(&segment->link);
    free(segment);
}

static void unmap_segment(struct backing_segment *segment)
{
    list_for_each (mr, &segment->mrs, struct soft_mr, segment_link)
        mark_gaps_lost(mr);
    context_destroy_object(segment->context, REQUEST_UNSHARE, segment->handle);
    free_segment(segment);
}

bool backing_release(struct backing *backing)
{
    bool is_moved = backing->kind == BACKING_MOVED;

    if (is_moved && pages_must_stay_moved(&backing->pages))
        return false;
    list_for_each (segment, &backing->segments, struct backing_segment, link)
        unmap_segment(segment);
    if (is_moved && !pages_move_back(&backing->pages))
        return false;
    backing->kind = BACKING_UNUSED;
    if (is_moved && !count_moves())
        proc_keep_spare_descriptors(false);
    return true;
}

void backing_unmap_from_context(const struct soft_context *context)
{
    for_each_backing (backing) {
        list_for_each (segment, &backing->segments, struct backing_segment, link) {
            if (segment->context == context)
                unmap_segment(segment);
        }
    }
}

void backing_after_fork_in_child(void)
{
    for_each_backing (backing) {
        if (backing->kind == BACKING_MOVED)
            pages_after_fork_in_child(&backing->pages);
    }
    for_each_backing (backing) {
        list_for_each (segment, &backing->segments, struct backing_segment, link)
            free_segment(segment);
        backing->kind = BACKING_UNUSED;
    }
    proc_keep_spare_descriptors(false);
}
