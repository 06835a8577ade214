/* This host's ports at one instant: the daemon's, and the kernel's whether it knows them or not. */
#pragma once

#include <jansson.h>

#include "ipc/status.h"
#include "sysfs/real_port.h"

struct watch {
    const char *device; /* NULL: all. */
    const char *sysfs;
    uint64_t interval_ns;
    uint64_t count; /* Of reports. Zero: no end. */
    bool wants_counters;
};

struct port_snapshot {
    char device[LIMIT_NAME_SIZE];
    uint32_t number;
    bool is_real;
    int index;         /* Into the status's ports, or negative if no tenant has used it. */
    uint64_t rate_bps; /* Zero: as fast as memory, or not known. */
    struct real_port real;
    struct wire_counts wire;
    json_t *counters; /* If they are wanted: see counter_sheet.h. */
};

struct host_snapshot {
    uint64_t now_ns;
    int status_error; /* Why there is no status, which is then all zeros; or 0. */
    struct reason status_reason;
    struct status status;
    uint32_t port_count;
    struct port_snapshot ports[LIMIT_DEVICES + LIMIT_PORTS];
};

/* Whatever `reading` held is freed; zeroed memory holds nothing. It may find no port. */
void host_snapshot_take(struct host_snapshot *snapshot, const struct watch *watch);
void host_snapshot_free(struct host_snapshot *snapshot);

/* Returns 0, or a negative errno with the cause if there is nothing to show. */
int host_snapshot_check(const struct host_snapshot *snapshot, const struct watch *watch,
                        struct reason *reason);

/* "fv0", or for a real port "mlx5_0/1". */
struct port_name {
    char text[LIMIT_NAME_SIZE + 12];
};

struct port_name host_snapshot_name_port(const struct port_snapshot *port);

/* NULL if there is no daemon. */
const char *host_snapshot_isolation(const struct host_snapshot *snapshot,
                                    const struct port_snapshot *port);

/* The time between two readings. */
struct snapshot_interval {
    const struct host_snapshot *before, *now;
};

static inline double interval_seconds(const struct snapshot_interval *interval)
{
    return (double)(interval->now->now_ns - interval->before->now_ns) / SECOND;
}

/* The same port in the earlier reading, or itself if it was not there. */
const struct port_snapshot *interval_port_before(const struct snapshot_interval *interval,
                                                 const struct port_snapshot *port);

/* Each gives what has been counted in the interval. */
struct tenant_counters interval_totals(const struct snapshot_interval *interval,
                                       const struct port_snapshot *port);
struct tenant_status interval_tenant(const struct snapshot_interval *interval,
                                     const struct tenant_status *tenant);
struct wire_counts interval_wire(const struct snapshot_interval *interval,
                                 const struct port_snapshot *port);

/* Calls `report` for each interval, until the count or its failure. Says why it fails. */
int watch_repeat(const struct watch *watch,
                 int (*report)(void *context, const struct snapshot_interval *interval),
                 void *context);
