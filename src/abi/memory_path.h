/*
 * The reasons why registered memory is not on the fastest memory path. `fairverbs status` prints
 * the names, so they are public. docs/reference/memory.md describes the paths.
 */
#pragma once

/* Why the engine has not mapped a part of a region. The library reports the cause. */
#define UNMAPPED_CAUSES(X)                                                                      \
    X(NOT_BUSY, not_busy, "too little traffic so far to repay moving the pages")                \
    X(PARTIAL_PAGES, partial_pages, "parts of pages, which the region shares with other data")  \
    X(THREADS, threads, "the process has threads, and may not use userfaultfd")                 \
    X(PINS, pins, "the process uses io_uring, direct I/O or a device, which may pin the pages") \
    X(KIND, kind, "a stack, a private file mapping, or pages with special attributes")          \
    X(SHARED, shared, "a shared mapping whose file the daemon cannot map safely")               \
    X(LIMIT, limit, "too many mapped regions, or too little memory or quota")                   \
    X(REMAPPED, remapped, "the program has unmapped or replaced some of the region")            \
    X(SWITCHED_OFF, switched_off, "FAIRVERBS_MOVE_PAGES is off, or our preload is missing")

/*
 * Why the engine cannot make kernel copies for a context, so that unmapped memory is staged through
 * the bounce buffer. The daemon determines the cause.
 */
#define STAGING_CAUSES(X)                                                 \
    X(NOT_ASKED, switched_off, "FAIRVERBS_MOVE_PAGES is off")             \
    X(NOT_OPERATOR, not_operator, "the tenant's user is not an operator") \
    X(NO_ACCESS, no_access, "the kernel denies the daemon access to the process")

enum unmapped_cause {
#define X(constant, name, text) UNMAPPED_##constant,
    UNMAPPED_CAUSES(X)
#undef X
    UNMAPPED_CAUSE_COUNT,
};

enum staging_cause {
#define X(constant, name, text) STAGING_##constant,
    STAGING_CAUSES(X)
#undef X
    STAGING_CAUSE_COUNT,
    STAGING_NONE = STAGING_CAUSE_COUNT, /* The engine makes kernel copies. */
};
