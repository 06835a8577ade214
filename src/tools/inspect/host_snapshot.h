/*
 * A snapshot of this host's ports: the daemon's software ports, and all of the kernel's ports,
 * whether or not the daemon knows them. `top`, `counters` and `doctor` derive their output from
 * snapshots, on a single thread.
 */
#pragma once

#include <jansson.h>

#include "ipc/status.h"
#include "sysfs/real_port.h"

/* What to read, and how often. */
struct watch {
    const char *device; /* NULL: all. */
    const char *sysfs;  /* The root under which real devices are found. */
    uint64_t interval_ns;
    uint64_t count; /* The number of reports. Zero: no limit. */
    bool wants_counters;
};

struct port_snapshot {
    char device[LIMIT_NAME_SIZE];
    uint32_t number;
    bool is_real;
    int index; /* An index into the status's ports; negative if no tenant has used the port. */
    uint64_t rate_bps; /* Zero: as fast as memory, or not known. */
    /* This member and the next are set only for a real port. */
    struct real_port real;
    struct wire_counts wire;
    json_t *counters; /* Only with `wants_counters`: see port_counters.h. */
};

struct host_snapshot {
    uint64_t now_ns;
    /* 0, or the negative errno of reading the daemon's status, which is then zeroed. */
    int status_error;
    struct reason status_reason;
    struct status status;
    uint32_t port_count;
    struct port_snapshot ports[LIMIT_DEVICES + LIMIT_PORTS]; /* Software ports come first. */
};

/*
 * Frees the snapshot's previous contents, and takes a new snapshot, which may have no port. A
 * snapshot must be zeroed before its first use.
 */
void host_snapshot_take(struct host_snapshot *snapshot, const struct watch *watch);
void host_snapshot_free(struct host_snapshot *snapshot);

/* Returns 0, or a negative errno with the cause if the snapshot has no port. */
int host_snapshot_check(const struct host_snapshot *snapshot, const struct watch *watch,
                        struct reason *reason);

/* "fv0", or for a real port "mlx5_0/1". */
struct port_name {
    char text[LIMIT_NAME_SIZE + 12];
};

struct port_name host_snapshot_name_port(const struct port_snapshot *port);

/* Returns the name of the port's isolation mode, or NULL if there is no daemon. */
const char *host_snapshot_isolation(const struct host_snapshot *snapshot,
                                    const struct port_snapshot *port);

/* Two consecutive snapshots. */
struct snapshot_interval {
    const struct host_snapshot *before, *now;
};

static inline double interval_seconds(const struct snapshot_interval *interval)
{
    return (double)(interval->now->now_ns - interval->before->now_ns) / SECOND;
}

/* Returns the port in the earlier snapshot, or `port` itself if that snapshot lacks the port. */
const struct port_snapshot *interval_port_before(const struct snapshot_interval *interval,
                                                 const struct port_snapshot *port);

/* These three return the growth of the counters during the interval. */
struct tenant_counters interval_totals(const struct snapshot_interval *interval,
                                       const struct port_snapshot *port);
struct tenant_status interval_tenant(const struct snapshot_interval *interval,
                                     const struct tenant_status *tenant);
struct wire_counts interval_wire(const struct snapshot_interval *interval,
                                 const struct port_snapshot *port);

/*
 * Calls `report` once for each interval, until the count is reached or an error occurs. Returns 0
 * or a negative errno, and logs the error of a snapshot that has no port.
 */
int watch_repeat(const struct watch *watch,
                 int (*report)(void *context, const struct snapshot_interval *interval),
                 void *context);
