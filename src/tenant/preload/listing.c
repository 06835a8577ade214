#include "tenant/preload/listing.h"

#include <errno.h>
#include <stdlib.h>

#include "tenant/preload/next.h"
#include "tenant/preload/redirect.h"

/* A folder that is opened beyond this number lists only the kernel's entries. */
#define MAX_OPEN_LISTINGS 32

/* There is no lock, since fork() could leave one held. */
static struct merged_listing {
    DIR *_Atomic kernel_dir; /* NULL if the slot is free. */
    DIR *tree_dir;
} listings[MAX_OPEN_LISTINGS];
static atomic_uint listing_count;

static struct merged_listing *find(const DIR *folder)
{
    for (size_t i = 0; folder && listing_count && i < MAX_OPEN_LISTINGS; i++) {
        if (listings[i].kernel_dir == folder)
            return &listings[i];
    }
    return NULL;
}

static void add_counterpart(DIR *kernel_dir, const char *counterpart)
{
    int saved_errno = errno;
    DIR *tree_dir = NEXT(opendir)(counterpart);

    errno = saved_errno;
    if (!tree_dir)
        return;
    for (size_t i = 0; i < MAX_OPEN_LISTINGS; i++) {
        DIR *none = NULL;

        if (atomic_compare_exchange_strong(&listings[i].kernel_dir, &none, kernel_dir)) {
            listings[i].tree_dir = tree_dir;
            listing_count++;
            return;
        }
    }
    NEXT(closedir)(tree_dir);
}

DIR *listing_opendir(const char *path)
{
    if (likely(!redirect_covers(path)))
        return NEXT(opendir)(path);

    char *buffer = alloca(PATH_MAX);
    const char *actual = redirect_path(path, buffer);
    DIR *folder = NEXT(opendir)(actual);
    if (folder && actual == path && redirect_find_counterpart(path, buffer))
        add_counterpart(folder, buffer);
    return folder;
}

struct dirent *listing_readdir(DIR *folder)
{
    struct dirent *entry = NEXT(readdir)(folder);
    const struct merged_listing *listing = entry ? NULL : find(folder);

    if (!listing)
        return entry;

    int saved_errno = errno;
    do
        entry = NEXT(readdir)(listing->tree_dir);
    while (entry && NEXT(faccessat)(dirfd(folder), entry->d_name, F_OK, 0) == 0);
    errno = saved_errno;
    return entry;
}

void listing_rewinddir(DIR *folder)
{
    const struct merged_listing *listing = find(folder);

    if (listing)
        NEXT(rewinddir)(listing->tree_dir);
    NEXT(rewinddir)(folder);
}

int listing_closedir(DIR *folder)
{
    struct merged_listing *listing = find(folder);

    if (listing) {
        NEXT(closedir)(listing->tree_dir);
        listing_count--;
        listing->kernel_dir = NULL;
    }
    return NEXT(closedir)(folder);
}

/* Appends a copy of the entry. On failure it frees the whole array. */
static bool append(struct dirent ***entries, int count, const struct dirent *entry)
{
    struct dirent **grown = reallocarray(*entries, count + 1, sizeof(struct dirent *));

    if (grown) {
        *entries = grown;
        grown[count] = malloc(entry->d_reclen);
    }
    if (grown && grown[count]) {
        memcpy(grown[count], entry, entry->d_reclen);
        return true;
    }
    while (count)
        free((*entries)[--count]);
    free(*entries);
    return false;
}

int listing_scandir(const char *path, struct dirent ***entries,
                    int (*filter)(const struct dirent *),
                    int (*compare)(const struct dirent **, const struct dirent **))
{
    if (likely(!redirect_covers(path)))
        return NEXT(scandir)(path, entries, filter, compare);

    DIR *folder = listing_opendir(path);
    int count = 0;
    if (!folder)
        return -1;
    *entries = NULL;
    for (const struct dirent *entry; count >= 0 && (entry = listing_readdir(folder));) {
        if (!filter || filter(entry))
            count = append(entries, count, entry) ? count + 1 : -1;
    }
    listing_closedir(folder);
    if (count > 0 && compare)
        qsort(*entries, count, sizeof(struct dirent *),
              (int (*)(const void *, const void *))compare);
    return count;
}

int listing_glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
    if (likely(!redirect_covers(pattern)) || (flags & GLOB_ALTDIRFUNC))
        return NEXT(glob)(pattern, flags, on_error, found);

    /* These names resolve to the preload's own hooks. */
    found->gl_opendir = (void *(*)(const char *))opendir;
    found->gl_readdir = (struct dirent * (*)(void *)) readdir;
    found->gl_closedir = (void (*)(void *))(void (*)(void))closedir;
    found->gl_stat = stat;
    found->gl_lstat = lstat;
    return NEXT(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
}
