#include "tools/inspect/host_snapshot.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "ipc/client.h"
#include "sysfs/devices.h"
#include "tools/inspect/port_counters.h"

static int read_status(struct status *status, struct reason *reason)
{
    int socket = client_connect(reason);

    if (socket < 0)
        return socket;

    int error = client_read_status(socket, status, reason);
    close(socket);
    return error;
}

static int find_in_status(const struct status *status, const struct port_snapshot *port)
{
    for (uint32_t i = 0; i < status->header.port_count; i++) {
        const struct port_status *known = &status->ports[i];

        if (strcmp(known->device, port->device) == 0 && known->number == port->number &&
            !known->is_real == !port->is_real)
            return (int)i;
    }
    return -1;
}

static void add_port(struct host_snapshot *snapshot, const struct watch *watch, const char *device,
                     struct port_snapshot port)
{
    if (watch->device && strcmp(watch->device, device) != 0)
        return;
    memcpy(port.device, device, sizeof(port.device));
    port.index = find_in_status(&snapshot->status, &port);
    if (port.is_real)
        port.wire = real_port_count(&port.real);
    if (watch->wants_counters)
        port.counters = port.is_real ? port_counters_of_real(&port.real)
                                     : port_counters_of_software(&snapshot->status, port.index);
    snapshot->ports[snapshot->port_count++] = port;
}

void host_snapshot_free(struct host_snapshot *snapshot)
{
    for (uint32_t i = 0; i < snapshot->port_count; i++)
        json_decref(snapshot->ports[i].counters);
    status_free(&snapshot->status);
    memset(snapshot, 0, sizeof(*snapshot));
}

void host_snapshot_take(struct host_snapshot *snapshot, const struct watch *watch)
{
    struct real_port real[LIMIT_PORTS];
    uint32_t real_count = real_ports_list(watch->sysfs, real);
    const struct port_status *ports = snapshot->status.ports;

    host_snapshot_free(snapshot);
    snapshot->status_error = read_status(&snapshot->status, &snapshot->status_reason);
    if (snapshot->status_error)
        snapshot->status = (struct status){0};
    /* Use our own clock, because the daemon may be in another time namespace. */
    snapshot->now_ns = clock_now_ns();
    for (uint32_t i = 0; i < snapshot->status.header.port_count && !ports[i].is_real; i++)
        add_port(
            snapshot, watch, ports[i].device,
            (struct port_snapshot){.number = ports[i].number, .rate_bps = ports[i].link_rate_bps});
    for (const struct real_port *port = real; port < real + real_count; port++) {
        if (!port->is_ours)
            add_port(snapshot, watch, port->device,
                     (struct port_snapshot){.number = port->number,
                                            .is_real = true,
                                            .rate_bps = port->rate_bps,
                                            .real = *port});
    }
}

int host_snapshot_check(const struct host_snapshot *snapshot, const struct watch *watch,
                        struct reason *reason)
{
    if (snapshot->port_count)
        return 0;
    if (snapshot->status_error)
        return reason_set(reason, snapshot->status_error, "%s", snapshot->status_reason.text);
    if (!watch->device)
        return reason_set(reason, -ENODEV, "the kernel has no RDMA device, and " DEVICE_NONE_TEXT);
    return reason_set(reason, -ENODEV, "there is no device '%.100s'; 'fairverbs doctor' lists them",
                      watch->device);
}

struct port_name host_snapshot_name_port(const struct port_snapshot *port)
{
    struct port_name name;

    if (port->is_real)
        snprintf(name.text, sizeof(name.text), "%s/%u", port->device, port->number);
    else
        snprintf(name.text, sizeof(name.text), "%s", port->device);
    return name;
}

const char *host_snapshot_isolation(const struct host_snapshot *snapshot,
                                    const struct port_snapshot *port)
{
    if (snapshot->status_error)
        return NULL;
    return isolation_name(port->index < 0 ? snapshot->status.header.real_isolation
                                          : snapshot->status.ports[port->index].isolation);
}

const struct port_snapshot *interval_port_before(const struct snapshot_interval *interval,
                                                 const struct port_snapshot *port)
{
    const struct host_snapshot *before = interval->before;

    for (const struct port_snapshot *each = before->ports;
         each < before->ports + before->port_count; each++) {
        if (strcmp(each->device, port->device) == 0 && each->number == port->number &&
            each->is_real == port->is_real)
            return each;
    }
    return port;
}

/*
 * The counters of a restarted daemon began at zero within the interval, so nothing is subtracted.
 */
static bool is_same_daemon(const struct snapshot_interval *interval)
{
    return interval->before->status.header.daemon_pid == interval->now->status.header.daemon_pid;
}

struct tenant_counters interval_totals(const struct snapshot_interval *interval,
                                       const struct port_snapshot *port)
{
    if (port->index < 0)
        return (struct tenant_counters){0};

    struct tenant_counters totals = interval->now->status.totals[port->index];
    if (is_same_daemon(interval))
        counters_subtract(&totals, &interval->before->status.totals[port->index]);
    return totals;
}

struct tenant_status interval_tenant(const struct snapshot_interval *interval,
                                     const struct tenant_status *tenant)
{
    const struct tenant_status *earlier = status_find(&interval->before->status, tenant);
    struct tenant_status change = *tenant;

    if (earlier && is_same_daemon(interval)) {
        counters_subtract(&change.counters, &earlier->counters);
        latencies_subtract(&change.latencies, &earlier->latencies);
    }
    return change;
}

struct wire_counts interval_wire(const struct snapshot_interval *interval,
                                 const struct port_snapshot *port)
{
    const struct wire_counts *before = &interval_port_before(interval, port)->wire;
    struct wire_counts wire = port->wire;

    if (before->source != wire.source)
        return (struct wire_counts){0};
    wire.sent_bytes -= min_u64(before->sent_bytes, wire.sent_bytes);
    wire.sent_packets -= min_u64(before->sent_packets, wire.sent_packets);
    wire.received_bytes -= min_u64(before->received_bytes, wire.received_bytes);
    wire.received_packets -= min_u64(before->received_packets, wire.received_packets);
    return wire;
}

int watch_repeat(const struct watch *watch,
                 int (*report)(void *context, const struct snapshot_interval *interval),
                 void *context)
{
    static struct host_snapshot snapshots[2];
    struct reason reason;
    int error = 0;

    for (uint64_t i = 0; !error && (!watch->count || i <= watch->count); i++) {
        struct host_snapshot *now = &snapshots[i % 2];

        if (i)
            clock_sleep(watch->interval_ns);
        host_snapshot_take(now, watch);
        if ((error = host_snapshot_check(now, watch, &reason)))
            log_line("%s", reason.text);
        else if (i)
            error = report(context, &(struct snapshot_interval){&snapshots[(i + 1) % 2], now});
        if (!error && fflush(stdout))
            error = -EIO;
    }
    host_snapshot_free(&snapshots[0]);
    host_snapshot_free(&snapshots[1]);
    return error;
}
