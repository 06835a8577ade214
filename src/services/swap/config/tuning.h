/*
 * The settings that can change while an export runs, and the parsers of RemoteSwap's two files for
 * them: ProcConfig.txt gives the application table, and SchedulerConfig.txt the tuning. Pure
 * functions.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/log.h"

#define SWAP_THREADS 4
#define SWAP_NAME_SIZE 101
#define SWAP_CORES 1024
#define SWAP_MAX_WEIGHT 1000000
#define APP_TABLE_SIZE 50
#define CGROUP_ROOT "/sys/fs/cgroup"
#define CGROUP_PATH_SIZE 256

/* The choices that RemoteSwap makes at compile time. They are fixed when an export starts. */
struct switches {
    bool is_off;             /* Requests always go straight to the device. */
    bool measures_bandwidth; /* The load is the bandwidth, and not the requests' mean latency. */
    bool ramps_at_once; /* Go straight to the wanted number of threads, not by one per check. */
};

/* The scheduler's settings. */
struct tuning {
    int32_t cores[SWAP_THREADS]; /* The core of each thread. Negative: any core. */
    /*
     * The load at which the scheduler starts, in microseconds or MB/s. Zero: always on. -X:
     * automatic, and at most X.
     */
    int32_t threshold;
    int32_t maintain_s; /* How long a peak lasts before it decays. */
    /*
     * Entry n is the backlog at which thread n starts. If entry 0 is negative, the others are upper
     * bounds, and the boundaries in use follow the peak backlog.
     */
    int32_t boundaries[SWAP_THREADS];
    int32_t check_ms, poll_times; /* `poll_times` is the number of polls between yields. */
};

#define DEFAULT_TUNING                                                   \
    {                                                                    \
        .cores = {-1, -1, -1, -1}, .threshold = 300, .maintain_s = 100,  \
        .boundaries = {0, 32, 64, 96}, .check_ms = 100, .poll_times = 10 \
    }

struct app_config {
    char name[SWAP_NAME_SIZE];
    uint8_t is_critical; /* Not a bool, since it comes over a socket. */
    uint32_t weight;
};

/* The configured applications, and the cores and cgroups that they own. */
struct app_table {
    uint32_t count;
    struct app_config apps[APP_TABLE_SIZE];
    uint8_t owners[SWAP_CORES]; /* For each core, its application's index plus one, or zero. */
    /* Each application's cgroup below CGROUP_ROOT, in the form "/a/b"; or an empty string. */
    char cgroups[APP_TABLE_SIZE][CGROUP_PATH_SIZE];
};

/* Check a struct that came from a socket. The parsers' results always pass. */
bool app_table_is_valid(const struct app_table *app_table);
bool tuning_is_valid(const struct tuning *tuning);

/*
 * Each parses a whole file's text, and modifies the text. `name` is the file's name, for messages.
 * They return 0, or -EINVAL with the line and the cause.
 */
int app_table_parse(char *text, size_t size, const char *name, struct app_table *app_table,
                    struct reason *reason);
int tuning_parse(char *text, size_t size, const char *name, struct tuning *tuning,
                 struct reason *reason);
