/* What a load that is `--controlled` answers to each line of its input: one line of JSON. */
#pragma once

#include <jansson.h>

#include "bench/load/load.h"

#define SNAPSHOT_READY "ready"
#define SNAPSHOT_MAX_LINE_BYTES (64 * KIB)

struct snapshot {
    struct load_stats stats;
    uint64_t cores;
    char device[IBV_SYSFS_NAME_MAX];
    bool is_software, has_counters;
    uint64_t counted_bytes, counted_packets; /* By the network interface. */
};

/* `monitor_key` may be NULL. With "_bytes" and "_packets" after it, it names two ethtool counters.
 */
void snapshot_take(struct snapshot *snapshot, const struct load *load, const char *monitor_key);

/* On stdout. */
void snapshot_print(const struct snapshot *snapshot);

/* Returns whether the line is one. */
bool snapshot_parse(struct snapshot *snapshot, const char *line);

/* Says which device a report is of. */
struct reason snapshot_describe_device(const struct snapshot *snapshot);
