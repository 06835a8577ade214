/*
 * Examines the memory that a program asks to register, and starts to watch its mappings with
 * userfaultfd. Any thread may call it, while it holds process_lock().
 */
#pragma once

#include "tenant/memory/maps.h"

/* The kinds of memory in a range. */
struct memory_scan {
    /*
     * The whole mapping that holds most of the range, with no name. Moved pages count as private
     * here.
     */
    struct mapping largest;
    /* The program could truncate a file in the range, and a load would then raise SIGBUS. */
    bool has_truncatable_file;
    bool has_anonymous, has_moved, has_private;
    bool is_offered_memfd; /* `largest` is a memfd named "fairverbs", which the daemon may seal. */
    uint64_t untouched_bytes; /* An estimate, for a large anonymous range. Otherwise zero. */
};

/*
 * Checks the range as pinning would. Returns 0, or -EFAULT if some of it is unmapped, lacks the
 * `protection`, or has no page to give.
 */
int scan_memory(uint64_t address, uint64_t size, int protection, struct memory_scan *scan);

/* Like scan_memory(), but faults no page in, and so does not notice a file that is too short. */
int scan_mappings(uint64_t address, uint64_t size, int protection, struct memory_scan *scan);
