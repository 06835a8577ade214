/*
 * Decides which lines of a log to leave out. No I/O, no clock and no lock: log.c has those.
 *
 * Each line counts against two token buckets. One is for its exact text. The other is larger, and
 * is shared by the lines that differ only in numbers which stand alone, such as a size or a count.
 * Digits inside an address or a name make a line distinct.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

#define LOG_SAME_BURST 10
#define LOG_SIMILAR_BURST 100
#define LOG_REFILL_NS (10 * SECOND) /* For one more line. */
#define LOG_BUCKETS 64

/* What was left out, and the start of the last such line. */
struct log_omission {
    uint64_t count;
    char text[200];
};

/* All zeroes is a log that has printed nothing. */
struct log_limit {
    struct log_bucket {
        uint64_t key;
        uint64_t full_ns;   /* When the bucket has its whole burst again. */
        uint64_t report_ns; /* When the bucket that left a line out has a token again. */
        struct log_omission omission;
    } buckets[LOG_BUCKETS];
};

enum log_verdict {
    LOG_PRINT,
    LOG_PRINT_LAST, /* The line ends a burst, so the next like it may be left out. */
    LOG_OMIT,
};

enum log_verdict log_limit_judge(struct log_limit *limit, const char *text, uint64_t now_ns);

/*
 * Hands over one omission whose bucket has a token again, or with NEVER any omission. Returns false
 * if there is none. Call this until then before each log_limit_judge().
 */
bool log_limit_take_omission(struct log_limit *limit, uint64_t now_ns,
                             struct log_omission *omission);
