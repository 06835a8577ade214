/*
 * The attributes of a mapping other than its protection: mlock(), madvise() and NUMA policy. When
 * the library replaces a mapping, it must give the new mapping the same attributes. The module has
 * no state.
 */
#pragma once

#include "tenant/memory/proc.h"

enum attribute {
    ATTRIBUTE_LOCKED = 1 << 0,
    ATTRIBUTE_LOCKED_ON_FAULT = 1 << 1,
    ATTRIBUTE_NORESERVE = 1 << 2,
    ATTRIBUTE_HUGETLB = 1 << 3,
    ATTRIBUTE_DONTFORK = 1 << 4,
    ATTRIBUTE_DONTDUMP = 1 << 5,
    ATTRIBUTE_HUGEPAGE = 1 << 6,
    ATTRIBUTE_NOHUGEPAGE = 1 << 7,
    ATTRIBUTE_SEQUENTIAL = 1 << 8,
    ATTRIBUTE_RANDOM = 1 << 9,
    ATTRIBUTE_USERFAULT = 1 << 10, /* Registered for write protection, by us or by the program. */
    ATTRIBUTE_OTHER = 1 << 11,     /* Any attribute that cannot be given to another mapping. */
};

struct vma_attributes {
    uint32_t flags; /* enum attribute */
    uint64_t page_size;
    uint64_t resident_bytes;
};

struct numa_policy {
    int mode;
    unsigned long nodes[16];
};

/* Reads the rest of a mapping's entry in smaps. Returns false if the file ends first. */
bool attributes_read(struct proc_file *smaps, struct vma_attributes *attributes);

/* The flags that mmap() needs for anonymous memory with these attributes. */
int attributes_map_flags(const struct vma_attributes *attributes);

struct numa_policy attributes_numa_policy(uint64_t address);

/* Sets the attributes that mmap() does not, on a new mapping. */
void attributes_apply(const struct vma_attributes *attributes, const struct numa_policy *policy,
                      uint64_t address, uint64_t size);
