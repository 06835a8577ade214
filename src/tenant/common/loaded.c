#include "tenant/common/loaded.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

static const struct link_map *object_of(const void *address)
{
    void *object = NULL;
    Dl_info info;

    return address && dladdr1(address, &info, &object, RTLD_DL_LINKMAP) ? object : NULL;
}

bool loaded_is_same_object(const void *a, const void *b)
{
    const struct link_map *object = object_of(a);

    return object && object == object_of(b);
}

bool loaded_is_own(const void *address)
{
    return loaded_is_same_object(address, loaded_is_own);
}

const char *loaded_path_of(const void *address)
{
    const struct link_map *object = object_of(address);

    return object ? object->l_name : "";
}

/* The program itself has an empty path. */
static void *open_loaded(const char *path)
{
    void *handle = *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;

    dlerror();
    return handle;
}

void *loaded_pin(const void *address)
{
    return open_loaded(loaded_path_of(address));
}

/* Searches a library and its dependencies. */
static void *find_from(const char *path, const char *name)
{
    void *handle = open_loaded(path);

    if (!handle)
        return NULL;

    void *found = dlsym(handle, name);
    dlclose(handle);
    dlerror();
    return found;
}

void *loaded_find(void *handle, const char *name)
{
    void *found = dlsym(handle, name);

    dlerror();
    /* Before glibc 2.36, RTLD_NEXT gives a verb's oldest version, which may have another ABI. */
    return found && handle == RTLD_NEXT ? find_from(loaded_path_of(found), name) : found;
}

/* The loader searches the global scope, and then the dependencies of a library that was opened. */
void *loaded_find_for_caller(const void *caller, const char *name)
{
    void *found = loaded_find(RTLD_NEXT, name);

    if (!found)
        found = find_from(loaded_path_of(caller), name);
    return loaded_is_own(found) ? NULL : found;
}

struct name_search {
    const char *word;
    unsigned skipped_matches;
    char path[PATH_MAX];
};

static int match_file_name(struct dl_phdr_info *object, size_t size, void *argument)
{
    struct name_search *search = argument;

    (void)size;
    if (!strstr(basename(object->dlpi_name), search->word) || search->skipped_matches--)
        return 0;
    snprintf(search->path, sizeof(search->path), "%s", object->dlpi_name);
    return 1;
}

/* dlopen() could deadlock inside dl_iterate_phdr(), so each candidate takes a pass of its own. */
void *loaded_find_by_file_name(const char *word, const char *name)
{
    void *found = NULL;

    for (unsigned tried = 0; !found; tried++) {
        struct name_search search = {.word = word, .skipped_matches = tried};

        if (!dl_iterate_phdr(match_file_name, &search))
            break;
        found = find_from(search.path, name);
    }
    return found;
}

static int read_load_count(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)size;
    *(unsigned long long *)count = object->dlpi_adds;
    return 1;
}

unsigned long long loaded_count_loads(void)
{
    unsigned long long count = 0;

    dl_iterate_phdr(read_load_count, &count);
    return count;
}

/* Returns the value of an entry in the object's dynamic section, or zero. */
static uintptr_t read_dynamic(const struct dl_phdr_info *object, ElfW(Sxword) tag)
{
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        const ElfW(Dyn) *entry = (const void *)(object->dlpi_addr + segment->p_vaddr);

        for (; segment->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
        }
    }
    return 0;
}

struct symbol_search {
    const char *name;
    const char *const *skipped_words;
};

static int match_symbol_name(struct dl_phdr_info *object, size_t size, void *argument)
{
    const struct symbol_search *search = argument;
    uintptr_t names = read_dynamic(object, DT_STRTAB);

    (void)size;
    for (const char *const *word = search->skipped_words; *word; word++) {
        if (strstr(basename(object->dlpi_name), *word))
            return 0;
    }
    /* The loader cannot relocate a read-only dynamic section, such as the vDSO's. */
    if (names && names < object->dlpi_addr)
        names += object->dlpi_addr;
    return names && memmem((const void *)names, read_dynamic(object, DT_STRSZ), search->name,
                           strlen(search->name) + 1);
}

bool loaded_any_names_symbol(const char *name, const char *const *skipped_words)
{
    return dl_iterate_phdr(match_symbol_name, &(struct symbol_search){name, skipped_words});
}
