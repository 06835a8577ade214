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

static int find_in_status(const struct status *status, const struct seen_port *port)
{
    for (uint32_t i = 0; i < status->header.port_count; i++) {
        const struct port_status *known = &status->ports[i];

        if (strcmp(known->device, port->device) == 0 && known->number == port->number &&
            !known->is_real == !port->is_real)
            return (int)i;
    }
    return -1;
}

static void add_port(struct reading *reading, const struct watch *watch, const char *device,
                     struct seen_port port)
{
    if (watch->device && strcmp(watch->device, device) != 0)
        return;
    memcpy(port.device, device, sizeof(port.device));
    port.index = find_in_status(&reading->status, &port);
    if (port.is_real)
        port.wire = real_port_count(&port.real);
    if (watch->wants_counters)
        port.counters = port.is_real ? counter_sheet_of_real(&port.real)
                                     : counter_sheet_of_software(&reading->status, port.index);
    reading->ports[reading->port_count++] = port;
}

void reading_free(struct reading *reading)
{
    for (uint32_t i = 0; i < reading->port_count; i++)
        json_decref(reading->ports[i].counters);
    status_free(&reading->status);
    memset(reading, 0, sizeof(*reading));
}

void reading_take(struct reading *reading, const struct watch *watch)
{
    struct real_port real[LIMIT_PORTS];
    uint32_t real_count = real_ports_list(watch->sysfs, real);
    const struct port_status *ports = reading->status.ports;

    reading_free(reading);
    reading->absence = read_status(&reading->status, &reading->absence_reason);
    if (reading->absence)
        reading->status = (struct status){0};
    /* The daemon's clock may be another time namespace's. */
    reading->now_ns = clock_now_ns();
    for (uint32_t i = 0; i < reading->status.header.port_count && !ports[i].is_real; i++)
        add_port(reading, watch, ports[i].device,
                 (struct seen_port){.number = ports[i].number, .rate_bps = ports[i].link_rate_bps});
    for (const struct real_port *port = real; port < real + real_count; port++) {
        if (!port->is_ours)
            add_port(reading, watch, port->device,
                     (struct seen_port){.number = port->number,
                                        .is_real = true,
                                        .rate_bps = port->rate_bps,
                                        .real = *port});
    }
}

int reading_check(const struct reading *reading, const struct watch *watch, struct reason *reason)
{
    if (reading->port_count)
        return 0;
    if (reading->absence)
        return reason_set(reason, reading->absence, "%s", reading->absence_reason.text);
    if (!watch->device)
        return reason_set(reason, -ENODEV, "the kernel has no RDMA device, and " DEVICE_NONE_TEXT);
    return reason_set(reason, -ENODEV, "there is no device '%.100s'; 'fairverbs doctor' lists them",
                      watch->device);
}

struct port_name reading_name_port(const struct seen_port *port)
{
    struct port_name name;

    if (port->is_real)
        snprintf(name.text, sizeof(name.text), "%s/%u", port->device, port->number);
    else
        snprintf(name.text, sizeof(name.text), "%s", port->device);
    return name;
}

const char *reading_isolation(const struct reading *reading, const struct seen_port *port)
{
    if (reading->absence)
        return NULL;
    return isolation_name(port->index < 0 ? reading->status.header.real_isolation
                                          : reading->status.ports[port->index].isolation);
}

const struct seen_port *interval_port_before(const struct reading_interval *interval,
                                             const struct seen_port *port)
{
    const struct reading *before = interval->before;

    for (const struct seen_port *each = before->ports; each < before->ports + before->port_count;
         each++) {
        if (strcmp(each->device, port->device) == 0 && each->number == port->number &&
            each->is_real == port->is_real)
            return each;
    }
    return port;
}

/* A new daemon, like a new tenant, has done all that it has counted within the interval. */
static bool is_same_daemon(const struct reading_interval *interval)
{
    return interval->before->status.header.daemon_pid == interval->now->status.header.daemon_pid;
}

struct tenant_counters interval_totals(const struct reading_interval *interval,
                                       const struct seen_port *port)
{
    if (port->index < 0)
        return (struct tenant_counters){0};

    struct tenant_counters totals = interval->now->status.totals[port->index];
    if (is_same_daemon(interval))
        counters_subtract(&totals, &interval->before->status.totals[port->index]);
    return totals;
}

struct tenant_status interval_tenant(const struct reading_interval *interval,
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

struct wire_counts interval_wire(const struct reading_interval *interval,
                                 const struct seen_port *port)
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
                 int (*report)(void *context, const struct reading_interval *interval),
                 void *context)
{
    static struct reading readings[2];
    struct reason reason;
    int error = 0;

    for (uint64_t i = 0; !error && (!watch->count || i <= watch->count); i++) {
        struct reading *now = &readings[i % 2];

        if (i)
            clock_sleep(watch->interval_ns);
        reading_take(now, watch);
        if ((error = reading_check(now, watch, &reason)))
            log_line("%s", reason.text);
        else if (i)
            error = report(context, &(struct reading_interval){&readings[(i + 1) % 2], now});
        if (!error && fflush(stdout))
            error = -EIO;
    }
    reading_free(&readings[0]);
    reading_free(&readings[1]);
    return error;
}
