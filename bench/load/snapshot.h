/*
 * A snapshot is a load's totals so far. A load that is `--controlled` prints one, as a line of
 * JSON, for each line of its input, and the isolation matrix parses them.
 */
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
    /* From the interface's ethtool counters, if `has_counters`. */
    uint64_t counted_bytes, counted_packets;
};

/* `monitor_key` names the ethtool counters KEY_bytes and KEY_packets, or is NULL. */
void snapshot_take(struct snapshot *snapshot, const struct load *load, const char *monitor_key);

/* Prints one line on stdout, and flushes it. */
void snapshot_print(const struct snapshot *snapshot);

/* Returns whether the line is a valid snapshot. */
bool snapshot_parse(struct snapshot *snapshot, const char *line);

/* The device's name for a report, such as "fv0 (software)". */
struct reason snapshot_describe_device(const struct snapshot *snapshot);
