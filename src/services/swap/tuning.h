/* What can be changed while an export runs, and RemoteSwap's two files that say it. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/log.h"

#define SWAP_THREADS 4
#define SWAP_NAME_SIZE 101
#define SWAP_CORES 1024
#define SWAP_MOST_WEIGHT 1000000
#define ROSTER_SIZE 50

/* The scheduler's. A threshold is in microseconds or in MB/s, as the export measures its load. */
struct tuning {
    int32_t cores[SWAP_THREADS]; /* Negative: any. */
    int32_t threshold;           /* Zero: always on. Negative: automatic, up to its size. */
    int32_t maintain_s;
    /* The backlogs at which threads come in. If the first is negative, they adapt downwards. */
    int32_t boundaries[SWAP_THREADS];
    int32_t check_ms, poll_times;
};

#define USUAL_TUNING                                                     \
    {                                                                    \
        .cores = {-1, -1, -1, -1}, .threshold = 300, .maintain_s = 100,  \
        .boundaries = {0, 32, 64, 96}, .check_ms = 100, .poll_times = 10 \
    }

struct standing {
    char name[SWAP_NAME_SIZE];
    uint8_t is_critical; /* Not a bool, since it comes over a socket. */
    uint32_t weight;
};

/* The applications. */
struct roster {
    uint32_t count;
    struct standing standings[ROSTER_SIZE];
    uint8_t owners[SWAP_CORES]; /* An application's index plus one, or zero. */
};

/* Whether any bytes are safe to use as one. What the parsers give is. */
bool roster_is_sound(const struct roster *roster);
bool tuning_is_sound(const struct tuning *tuning);

/*
 * Each reads a whole file's text, which it cuts up. `name` is for messages. They return 0, or
 * -EINVAL with the line and the cause.
 */
int roster_parse(char *text, size_t size, const char *name, struct roster *roster,
                 struct reason *reason);
int tuning_parse(char *text, size_t size, const char *name, struct tuning *tuning,
                 struct reason *reason);
