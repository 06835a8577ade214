#include "tenant/memory/attributes.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>

#include "tenant/memory/map_lock.h"

#define NODE_BITS (8 * sizeof(((struct numa_policy *)0)->nodes))

/* The known words of VmFlags in smaps. A word with no attribute need not be carried over. */
static const struct {
    char word[3];
    uint32_t attribute;
    int advice; /* Zero if madvise() does not set it. */
} known[] = {
    {"rd", 0, 0},
    {"wr", 0, 0},
    {"mr", 0, 0},
    {"mw", 0, 0},
    {"me", 0, 0},
    {"ac", 0, 0},
    {"sd", 0, 0},
    {"de", 0, 0},
    {"sh", 0, 0},
    {"ms", 0, 0},
    {"lo", ATTRIBUTE_LOCKED, 0},
    {"lf", ATTRIBUTE_LOCKED_ON_FAULT, 0},
    {"nr", ATTRIBUTE_NORESERVE, 0},
    {"ht", ATTRIBUTE_HUGETLB, 0},
    {"uw", ATTRIBUTE_USERFAULT, 0},
    {"dc", ATTRIBUTE_DONTFORK, MADV_DONTFORK},
    {"dd", ATTRIBUTE_DONTDUMP, MADV_DONTDUMP},
    {"hg", ATTRIBUTE_HUGEPAGE, MADV_HUGEPAGE},
    {"nh", ATTRIBUTE_NOHUGEPAGE, MADV_NOHUGEPAGE},
    {"sr", ATTRIBUTE_SEQUENTIAL, MADV_SEQUENTIAL},
    {"rr", ATTRIBUTE_RANDOM, MADV_RANDOM},
};

static uint32_t attribute_of(const char *word)
{
    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        if (strncmp(word, known[i].word, 2) == 0)
            return known[i].attribute;
    }
    return ATTRIBUTE_OTHER;
}

bool attributes_read(struct proc_file *smaps, struct vma_attributes *attributes)
{
    static const char last_label[] = "VmFlags:";
    uint64_t page_kib = 0, resident_kib = 0, key = 0;
    const char *line;

    while ((line = proc_next_line(smaps)) && strncmp(line, last_label, strlen(last_label)) != 0) {
        proc_parse_field(line, "KernelPageSize:", &page_kib);
        proc_parse_field(line, "Rss:", &resident_kib);
        proc_parse_field(line, "ProtectionKey:", &key);
    }
    if (!line)
        return false;
    *attributes =
        (struct vma_attributes){key ? ATTRIBUTE_OTHER : 0, page_kib * KIB, resident_kib * KIB};
    for (const char *space = line; (space = strchr(space, ' ')) && space[1]; space++)
        attributes->flags |= attribute_of(space + 1);
    return true;
}

int attributes_map_flags(const struct vma_attributes *attributes)
{
    int flags = attributes->flags & ATTRIBUTE_NORESERVE ? MAP_NORESERVE : 0;

    if (attributes->flags & ATTRIBUTE_HUGETLB)
        flags |= MAP_HUGETLB | __builtin_ctzll(attributes->page_size) << MAP_HUGE_SHIFT;
    return flags;
}

struct numa_policy attributes_numa_policy(uint64_t address)
{
    struct numa_policy policy = {MPOL_DEFAULT, {0}};

    syscall(SYS_get_mempolicy, &policy.mode, policy.nodes, NODE_BITS, address, (long)MPOL_F_ADDR);
    return policy;
}

void attributes_apply(const struct vma_attributes *attributes, const struct numa_policy *policy,
                      uint64_t address, uint64_t size)
{
    for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
        if (known[i].advice && (attributes->flags & known[i].attribute))
            OWN_CALL(SYS_madvise, address, size, known[i].advice);
    }
    if (policy->mode != MPOL_DEFAULT)
        OWN_CALL(SYS_mbind, address, size, policy->mode, (uintptr_t)policy->nodes, NODE_BITS,
                 MPOL_MF_MOVE);
    if (attributes->flags & ATTRIBUTE_LOCKED)
        OWN_CALL(SYS_mlock2, address, size,
                 attributes->flags & ATTRIBUTE_LOCKED_ON_FAULT ? MLOCK_ONFAULT : 0);
    else /* mlockall() may have locked the new mapping. */
        OWN_CALL(SYS_munlock, address, size);
}
