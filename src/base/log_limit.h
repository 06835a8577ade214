/*
 * Rate-limits log lines. It does no I/O, reads no clock and takes no lock: log.c does those.
 *
 * Each line counts against two token buckets. The first is for the line's exact text. The second is
 * larger, and is shared by all lines that differ only in numbers which stand alone, such as a size
 * or a count. Digits inside an address or a name make a line distinct.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

#define LOG_SAME_BURST 10
#define LOG_SIMILAR_BURST 100
#define LOG_REFILL_NS (10 * SECOND) /* The time in which a bucket gains one token. */
#define LOG_BUCKETS 64

/* How many lines were left out, and the start of the last of them. */
struct log_omission {
    uint64_t count;
    char text[200];
};

/* Zeroed memory is a log that has printed nothing. */
struct log_limit {
    struct log_bucket {
        uint64_t key;
        uint64_t full_ns;   /* When the bucket will be full again. */
        uint64_t report_ns; /* When `omission` is due: the bucket then has a token again. */
        struct log_omission omission;
    } buckets[LOG_BUCKETS];
};

enum log_verdict {
    LOG_PRINT,
    LOG_PRINT_LAST, /* Print the line. It took the last token, so repeats may be left out. */
    LOG_OMIT,
};

enum log_verdict log_limit_judge(struct log_limit *limit, const char *text, uint64_t now_ns);

/*
 * Removes one omission that is due at `now_ns`; with NEVER, every omission is due. Returns false if
 * none is due. Before each log_limit_judge(), call this until it returns false.
 */
bool log_limit_take_omission(struct log_limit *limit, uint64_t now_ns,
                             struct log_omission *omission);
