#include "tenant/preload/listing.h"

#include <errno.h>
#include <stdlib.h>

#include "tenant/preload/next.h"
#include "tenant/preload/redirect.h"

/* One that is opened beyond this number lists only the kernel's entries. */
#define MAX_OPEN_LISTINGS 32

/* There is no lock, since fork() could leave one held. */
static struct listing {
    DIR *_Atomic kernels; /* NULL if the slot is free. */
    DIR *ours;
} listings[MAX_OPEN_LISTINGS];
static atomic_uint listing_count;

static struct listing *find(const DIR *folder)
{
    for (size_t i = 0; folder && listing_count && i < MAX_OPEN_LISTINGS; i++) {
        if (listings[i].kernels == folder)
            return &listings[i];
    }
    return NULL;
}

static void add_twin(DIR *kernels, const char *twin)
{
    int saved_errno = errno;
    DIR *ours = NEXT(opendir)(twin);

    errno = saved_errno;
    if (!ours)
        return;
    for (size_t i = 0; i < MAX_OPEN_LISTINGS; i++) {
        DIR *none = NULL;

        if (atomic_compare_exchange_strong(&listings[i].kernels, &none, kernels)) {
            listings[i].ours = ours;
            listing_count++;
            return;
        }
    }
    NEXT(closedir)(ours);
}

DIR *listing_opendir(const char *path)
{
    if (likely(!view_covers(path)))
        return NEXT(opendir)(path);

    char *buffer = alloca(PATH_MAX);
    const char *actual = view_redirect(path, buffer);
    DIR *folder = NEXT(opendir)(actual);
    if (folder && actual == path && view_find_twin(path, buffer))
        add_twin(folder, buffer);
    return folder;
}

struct dirent *listing_readdir(DIR *folder)
{
    struct dirent *entry = NEXT(readdir)(folder);
    const struct listing *listing = entry ? NULL : find(folder);

    if (!listing)
        return entry;

    int saved_errno = errno;
    do
        entry = NEXT(readdir)(listing->ours);
    while (entry && NEXT(faccessat)(dirfd(folder), entry->d_name, F_OK, 0) == 0);
    errno = saved_errno;
    return entry;
}

void listing_rewinddir(DIR *folder)
{
    const struct listing *listing = find(folder);

    if (listing)
        NEXT(rewinddir)(listing->ours);
    NEXT(rewinddir)(folder);
}

int listing_closedir(DIR *folder)
{
    struct listing *listing = find(folder);

    if (listing) {
        NEXT(closedir)(listing->ours);
        listing_count--;
        listing->kernels = NULL;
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
    if (likely(!view_covers(path)))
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
    if (likely(!view_covers(pattern)) || (flags & GLOB_ALTDIRFUNC))
        return NEXT(glob)(pattern, flags, on_error, found);

    /* These names are the ones that we export. */
    found->gl_opendir = (void *(*)(const char *))opendir;
    found->gl_readdir = (struct dirent * (*)(void *)) readdir;
    found->gl_closedir = (void (*)(void *))(void (*)(void))closedir;
    found->gl_stat = stat;
    found->gl_lstat = lstat;
    return NEXT(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
}
