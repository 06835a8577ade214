#include "tenant/verbs/sharing.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tenant/verbs/pages.h"
#include "tenant/verbs/process.h"
#include "tenant/verbs/soft.h"

#define PROGRAMS_FILE_NAME "/memfd:fairverbs (deleted)"
/* Each move keeps a descriptor, and we take no more than a quarter of the program's. */
#define MOST_SHARINGS 256
#define DESCRIPTOR_FRACTION 4

/* A range of this process that one context's daemon has mapped too. */
struct sharing {
    struct list link;
    struct soft_context *context;
    struct share_request range;
    dev_t device;
    ino_t inode;
    uint32_t segment;
    struct list mrs;
    /* For pages that we moved: the region that they go back with. NULL for a program's memfd. */
    struct soft_mr *owner;
    struct moved_pages pages;
    bool was_intact; /* Before a fork. */
};

static struct list sharings = {&sharings, &sharings};
static uint32_t sharing_count;

static uint64_t first_whole_page(uint64_t address)
{
    return align_up(address, getpagesize());
}

static uint64_t end_of_whole_pages(uint64_t address, uint64_t size)
{
    return align_down(address + size, getpagesize());
}

int sharing_survey(uint64_t address, uint64_t size, int protection, struct survey *survey)
{
    uint64_t inner_start = first_whole_page(address);
    uint64_t inner_end = end_of_whole_pages(address, size);
    uint64_t covered = address;
    struct mapping mapping;
    struct maps maps;

    *survey = (struct survey){0};
    if (size == 0 || !maps_open(&maps))
        return 0;
    survey->is_movable = inner_start < inner_end;
    while (covered < address + size && maps_find(&maps, covered, &mapping)) {
        if (mapping.start > covered || (protection & ~mapping.protection))
            break;
        covered = mapping.end;
        if (mapping.end > inner_start && mapping.start < inner_end)
            survey->is_movable &= pages_are_movable(&mapping);
        if (mapping.is_shared && !survey->file.inode) {
            survey->file = mapping;
            survey->is_programs_file = strcmp(mapping.name, PROGRAMS_FILE_NAME) == 0;
        }
    }
    maps_close(&maps);
    return covered >= address + size ? 0 : -EFAULT;
}

/* Whether `mapping` shows the sharing's own bytes, at their own address, all over [start, end). */
static bool shows(const struct mapping *mapping, const struct sharing *sharing, uint64_t start,
                  uint64_t end)
{
    const struct share_request *range = &sharing->range;

    start = max_u64(start, range->address);
    end = min_u64(end, range->address + range->size);
    return mapping->is_shared && mapping->inode == sharing->inode &&
           mapping->device == sharing->device &&
           mapping->start - mapping->file_offset == range->address - range->file_offset &&
           start < end && mapping->start <= start && end <= mapping->end;
}

static bool is_intact(const struct sharing *sharing)
{
    struct survey survey;

    return sharing_survey(sharing->range.address, sharing->range.size, PROT_READ | PROT_WRITE,
                          &survey) == 0 &&
           shows(&survey.file, sharing, 0, UINT64_MAX);
}

static void tell_daemon_of(const struct soft_mr *mr)
{
    struct request request = {
        .type = REQUEST_ATTACH_MR,
        .attach_mr = {.mr = mr->verbs.handle, .segment = mr->sharing->segment},
    };
    struct reply reply;

    context_call(mr->sharing->context, &request, &reply);
}

static void attach(struct soft_mr *mr, struct sharing *sharing)
{
    mr->sharing = sharing;
    list_append(&sharing->mrs, &mr->link);
    tell_daemon_of(mr);
}

static void detach(struct soft_mr *mr)
{
    mr->sharing = NULL;
    list_remove(&mr->link);
}

static int move_and_share(struct sharing *sharing)
{
    int error = pages_move(sharing->range.address, sharing->range.size, &sharing->pages);

    if (error)
        return error;
    sharing->device = sharing->pages.device;
    sharing->inode = sharing->pages.inode;
    error = context_share(sharing->context, sharing->pages.fd, &sharing->range, &sharing->segment);
    if (error)
        pages_restore(&sharing->pages);
    return error;
}

static void unshare_and_restore(struct sharing *sharing)
{
    context_destroy_object(sharing->context, REQUEST_UNSHARE, sharing->segment);
    if (sharing->owner)
        pages_restore(&sharing->pages);
}

static void forget(struct sharing *sharing)
{
    list_for_each (mr, &sharing->mrs, struct soft_mr, link)
        detach(mr);
    list_remove(&sharing->link);
    sharing_count--;
    free(sharing);
}

static void end_sharing(struct sharing *sharing)
{
    unshare_and_restore(sharing);
    forget(sharing);
}

/* Opened anew, so that the daemon's seeking does not move the program's file offset. */
static int open_programs_file(const struct mapping *file)
{
    DIR *folder = opendir("/proc/thread-self/fd");
    const struct dirent *entry;
    struct stat status;
    int fd = -1;

    if (!folder)
        return -1;
    while (fd < 0 && (entry = readdir(folder))) {
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 &&
            status.st_ino == file->inode && status.st_dev == file->device)
            fd = openat(dirfd(folder), entry->d_name, O_RDWR | O_CLOEXEC);
    }
    closedir(folder);
    return fd;
}

/* The whole mapping, for the daemon seals the file and can never map it again. */
static int share_programs_file(struct sharing *sharing, const struct mapping *file)
{
    sharing->range = (struct share_request){
        .file_offset = file->file_offset, .size = file->end - file->start, .address = file->start};
    sharing->device = file->device;
    sharing->inode = file->inode;
    if (sharing->range.size > LIMIT_SEGMENT_BYTES)
        return -EFBIG;

    int fd = open_programs_file(file);
    if (fd < 0)
        return -ENOENT;

    int error = madvise((void *)file->start, sharing->range.size, MADV_POPULATE_WRITE)
                    ? -errno
                    : context_share(sharing->context, fd, &sharing->range, &sharing->segment);
    close(fd);
    return error;
}

static int share_by_moving(struct sharing *sharing, struct soft_mr *mr)
{
    uint64_t address = (uintptr_t)mr->verbs.addr;
    struct rlimit files;

    sharing->owner = mr;
    sharing->range.address = first_whole_page(address);
    sharing->range.size = end_of_whole_pages(address, mr->verbs.length) - sharing->range.address;
    if (sharing->range.size > LIMIT_SEGMENT_BYTES || getrlimit(RLIMIT_NOFILE, &files) ||
        sharing_count >= files.rlim_cur / DESCRIPTOR_FRACTION || !pages_may_move())
        return -EPERM;
    return move_and_share(sharing);
}

static struct sharing *find_to_borrow(const struct soft_mr *mr, const struct survey *survey)
{
    uint64_t address = (uintptr_t)mr->verbs.addr;

    list_for_each (sharing, &sharings, struct sharing, link) {
        if (&sharing->context->verbs.context == mr->verbs.context &&
            shows(&survey->file, sharing, address, address + mr->verbs.length))
            return sharing;
    }
    return NULL;
}

/* A program's memfd stays shared with no region on it, until the program has unmapped it. */
static void end_abandoned_sharings(void)
{
    list_for_each (sharing, &sharings, struct sharing, link) {
        if (list_is_empty(&sharing->mrs) && !is_intact(sharing))
            end_sharing(sharing);
    }
}

static struct sharing *start_sharing(struct soft_mr *mr, const struct survey *survey)
{
    if (sharing_count == MOST_SHARINGS || !(survey->is_movable || survey->is_programs_file))
        return NULL;

    struct sharing *sharing = calloc(1, sizeof(*sharing));
    if (!sharing)
        return NULL;
    sharing->context = soft_context_of(mr->verbs.context);
    list_init(&sharing->mrs);
    if (survey->is_movable ? share_by_moving(sharing, mr)
                           : share_programs_file(sharing, &survey->file)) {
        free(sharing);
        return NULL;
    }
    list_append(&sharings, &sharing->link);
    sharing_count++;
    return sharing;
}

void sharing_add(struct soft_mr *mr, const struct survey *survey)
{
    list_init(&mr->link);
    end_abandoned_sharings();

    struct sharing *sharing = find_to_borrow(mr, survey);
    if (!sharing)
        sharing = start_sharing(mr, survey);
    if (sharing)
        attach(mr, sharing);
}

void sharing_remove(struct soft_mr *mr)
{
    if (mr->sharing && mr->sharing->owner == mr)
        end_sharing(mr->sharing);
    else
        detach(mr);
}

void sharing_close_context(struct soft_context *context)
{
    list_for_each (sharing, &sharings, struct sharing, link) {
        if (sharing->context == context)
            end_sharing(sharing);
    }
}

void soft_make_way_for_hardware(void)
{
    process_lock();
    process.has_hardware = true;
    list_for_each (sharing, &sharings, struct sharing, link) {
        if (sharing->owner)
            end_sharing(sharing);
    }
    process_unlock();
}

void sharing_before_fork(void)
{
    list_for_each (sharing, &sharings, struct sharing, link) {
        if (sharing->owner) {
            sharing->was_intact = is_intact(sharing);
            unshare_and_restore(sharing);
        }
    }
}

void sharing_after_fork(bool is_parent)
{
    bool may_move = is_parent && sharing_count && pages_may_move();

    list_for_each (sharing, &sharings, struct sharing, link) {
        if (is_parent && !sharing->owner)
            continue;
        if (!may_move || !sharing->was_intact || move_and_share(sharing)) {
            forget(sharing);
            continue;
        }
        list_for_each (mr, &sharing->mrs, struct soft_mr, link)
            tell_daemon_of(mr);
    }
}
