#include "tenant/preload/link_map.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The header of a DT_GNU_HASH table. The buckets and then the chains follow the Bloom filter. */
struct gnu_hash {
    uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    ElfW(Addr) filter[];
};

/* The loader has relocated the entries of a writable dynamic section, and of no other. */
static const void *find_table(const struct link_map *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        ElfW(Addr) address = entry->d_un.d_ptr;

        if (entry->d_tag == tag)
            return (const void *)(address < object->l_addr ? object->l_addr + address : address);
    }
    return NULL;
}

/* A sanitizer calls dlsym() before its own strcmp() can work. */
static bool is_equal(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return *a == *b;
}

static void *find_in(const struct link_map *object, const char *name)
{
    const struct gnu_hash *table = find_table(object, DT_GNU_HASH);
    const ElfW(Sym) *symbols = find_table(object, DT_SYMTAB);
    const char *names = find_table(object, DT_STRTAB);
    uint32_t hash = 5381;

    if (!table || !table->bucket_count)
        return NULL;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;

    const uint32_t *buckets = (const uint32_t *)&table->filter[table->filter_words];
    const uint32_t *chains = buckets + table->bucket_count;
    for (uint32_t i = buckets[hash % table->bucket_count]; i; i++) {
        if (symbols[i].st_shndx != SHN_UNDEF && is_equal(names + symbols[i].st_name, name))
            return (void *)(object->l_addr + symbols[i].st_value);
        if (chains[i - table->first_symbol] & 1)
            break;
    }
    return NULL;
}

/* The search ends at libc or libdl, so it never reaches an object that dlclose() could remove. */
void *link_map_find(const char *name)
{
    void *own = NULL, *found = NULL;
    Dl_info info;

    dladdr1(link_map_find, &info, &own, RTLD_DL_LINKMAP);
    for (const struct link_map *object = own; !found && (object = object->l_next);)
        found = find_in(object, name);
    for (const struct link_map *object = own; !found && (object = object->l_prev);)
        found = find_in(object, name);
    return found;
}
