#include "tenant/fv0/mr/backing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "tenant/memory/map_lock.h"

#define MOST_BACKINGS 1024
/* Each move keeps a descriptor, and we take no more than a quarter of the program's. */
#define MOST_MOVES 256
#define DESCRIPTOR_FRACTION 4

/* They are not on the heap, where they could lie in pages that a child shares with its parent. */
static struct backing backings[MOST_BACKINGS];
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
    if (backing == backings + MOST_BACKINGS)
        return NULL;
    backings_end += backing == backings_end;
    list_init(&backing->shares);
    return backing;
}

static bool may_keep_descriptor(void)
{
    struct rlimit files;
    uint64_t moves = 0;

    for_each_backing (backing)
        moves += backing->kind == BACKING_MOVED;
    return moves < MOST_MOVES && getrlimit(RLIMIT_NOFILE, &files) == 0 &&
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
    backing->window = backing->pages.window;
    return backing;
}

struct backing *backing_adopt_file(const struct file_window *window, bool is_to_be_sealed,
                                   enum unmapped_cause *cause)
{
    struct backing *backing = find_unused();

    *cause = UNMAPPED_LIMIT;
    if (backing) {
        backing->kind = is_to_be_sealed ? BACKING_SEALED : BACKING_PROGRAMS;
        backing->window = *window;
    }
    return backing;
}

struct file_search {
    const struct file_window *window;
    int flags, fd;
};

/* Closing an O_PATH descriptor, unlike any other, leaves the program's record locks alone. */
static bool try_path(int folder, const char *path, void *argument)
{
    struct file_search *search = argument;
    int fd = openat(folder, path, O_PATH | O_CLOEXEC);
    struct stat status;

    if (fd < 0)
        return false;
    if (fstat(fd, &status) == 0 && status.st_ino == search->window->inode &&
        status.st_dev == search->window->device)
        search->fd = search->flags == O_PATH ? fcntl(fd, F_DUPFD_CLOEXEC, 0)
                                             : openat(folder, path, search->flags | O_CLOEXEC);
    close(fd);
    return search->fd >= 0;
}

/* Only a privileged process may open map_files. Any other needs the file's name or a descriptor. */
static int open_programs_file(const struct file_window *window, int flags)
{
    struct file_search search = {window, flags, -1};
    struct mapping mapping;
    struct maps maps;
    char path[64];

    if (!maps_open(&maps))
        return -1;
    if (maps_find(&maps, window->start, &mapping)) {
        snprintf(path, sizeof(path), "/proc/self/map_files/%" PRIx64 "-%" PRIx64, mapping.start,
                 mapping.end);
        if (!try_path(AT_FDCWD, path, &search) && !try_path(AT_FDCWD, mapping.name, &search))
            proc_any_entry("/proc/thread-self/fd", try_path, &search);
    }
    maps_close(&maps);
    return search.fd;
}

static int send_to_daemon(const struct backing *backing, struct soft_context *context,
                          uint32_t *segment)
{
    const struct file_window *window = &backing->window;
    struct share_request range = {
        .file_offset = window->file_offset,
        .size = window->end - window->start,
        .address = window->start,
        .stays_unsealed = context->is_operators && backing->kind != BACKING_SEALED,
    };

    if (backing->kind == BACKING_MOVED)
        return context_share(context, backing->pages.fd, &range, segment);
    if (!range.stays_unsealed && backing->kind != BACKING_SEALED)
        return -EPERM;

    /* It is opened anew, so that the daemon's seeking does not move the program's file offset. */
    int fd = open_programs_file(window, range.stays_unsealed ? O_PATH : O_RDWR);
    if (fd < 0)
        return -ENOENT;

    /* Our filling the pages charges them to the tenant's memory, and not to the daemon's. */
    int error = OWN_CALL(SYS_madvise, range.address, range.size, MADV_POPULATE_READ)
                    ? -errno
                    : context_share(context, fd, &range, segment);
    close(fd);
    return error;
}

static struct file_share *get_share(struct backing *backing, struct soft_context *context)
{
    list_for_each (share, &backing->shares, struct file_share, link) {
        if (share->context == context)
            return share;
    }

    struct file_share *share = malloc(sizeof(*share));
    if (!share || send_to_daemon(backing, context, &share->segment)) {
        free(share);
        return NULL;
    }
    share->backing = backing;
    share->context = context;
    list_init(&share->mrs);
    list_append(&backing->shares, &share->link);
    return share;
}

bool backing_attach(struct backing *backing, struct soft_mr *mr, enum unmapped_cause cause)
{
    struct file_share *share = get_share(backing, soft_context_of(mr->verbs.context));
    struct reply reply;

    if (!share ||
        context_call(share->context,
                     &(struct request){.type = REQUEST_ATTACH_MR,
                                       .attach_mr = {mr->verbs.handle, share->segment, cause}},
                     &reply))
        return false;
    backing_detach(mr);
    mr->share = share;
    mr->is_mapped = true;
    ranges_generation++;
    list_append(&share->mrs, &mr->share_link);
    return true;
}

void backing_detach(struct soft_mr *mr)
{
    mr->share = NULL;
    mr->is_mapped = false;
    list_remove(&mr->share_link);
}

bool backing_has_regions(const struct backing *backing)
{
    list_for_each (share, &backing->shares, struct file_share, link) {
        if (!list_is_empty(&share->mrs))
            return true;
    }
    return false;
}

/* The region is about to be reached by address, where the program may have put other memory. */
static void mark_gaps_lost(const struct soft_mr *mr)
{
    const struct interval *pages = &mr->range->pages;
    struct loss gap = {.start = pages->start, .end = pages->end, .serial = mr->range->serial};

    for (; maps_find_gap(&mr->share->backing->window, &gap.start, &gap.end);
         gap.start = gap.end, gap.end = pages->end)
        ranges_lose(gap);
}

static void forget_share(struct file_share *share)
{
    list_for_each (mr, &share->mrs, struct soft_mr, share_link)
        backing_detach(mr);
    list_remove(&share->link);
    free(share);
}

static void end_share(struct file_share *share)
{
    list_for_each (mr, &share->mrs, struct soft_mr, share_link)
        mark_gaps_lost(mr);
    context_destroy_object(share->context, REQUEST_UNSHARE, share->segment);
    forget_share(share);
}

bool backing_end(struct backing *backing)
{
    bool is_moved = backing->kind == BACKING_MOVED;

    if (is_moved && pages_must_stay_moved(&backing->pages))
        return false;
    list_for_each (share, &backing->shares, struct file_share, link)
        end_share(share);
    if (is_moved && !pages_move_back(&backing->pages))
        return false;
    backing->kind = BACKING_UNUSED;
    return true;
}

void backing_leave_context(const struct soft_context *context)
{
    for_each_backing (backing) {
        list_for_each (share, &backing->shares, struct file_share, link) {
            if (share->context == context)
                end_share(share);
        }
    }
}

void backing_forget_all_in_child(void)
{
    for_each_backing (backing) {
        if (backing->kind == BACKING_MOVED)
            pages_after_fork_in_child(&backing->pages);
    }
    for_each_backing (backing) {
        list_for_each (share, &backing->shares, struct file_share, link)
            forget_share(share);
        backing->kind = BACKING_UNUSED;
    }
}
