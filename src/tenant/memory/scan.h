/* HDR */
#pragma once

#include "tenant/memory/maps.h"

/* What lies under a region. */
struct memory_scan {
    struct mapping largest;    /* The mapping that holds most of it, whole, and without its name. */
    bool has_truncatable_file; /* One that the program could truncate, so that reading it would
                                  raise SIGBUS. */
    bool has_anonymous, has_moved, has_private;
    bool is_offered_memfd; /* `largest` is a memfd named "fairverbs", which the daemon may seal. */
    uint64_t untouched_bytes; /* An estimate, for a large anonymous range. Otherwise zero. */
};

/*
 * Checks the range as pinning would. Returns 0, or -EFAULT if some of it is unmapped, lacks the
 * `protection`, or has no page to give.
 */
int scan_memory(uint64_t address, uint64_t size, int protection, struct memory_scan *scan);
