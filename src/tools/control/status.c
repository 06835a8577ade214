/* `fairverbs status`: shows the daemon's ports, and the activity of each tenant. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/units.h"
#include "config/options.h"
#include "ipc/client.h"
#include "params/network.h"
#include "tools/common/columns.h"
#include "tools/common/daemon_json.h"
#include "tools/common/json_output.h"
#include "tools/common/throughput.h"
#include "tools/control/commands.h"
#include "tools/control/net_output.h"
#include "tools/control/status_memory.h"

#define INTERVAL_NS (250 * MILLISECOND)

struct status_options {
    const char *device; /* NULL: all. */
    bool as_json, shows_cluster;
};

/* Two snapshots. Values come from the second, and rates from the difference between the two. */
struct status_view {
    struct status before, now;
    const char *device;
};

static int set_device(void *target, const char *text, struct reason *reason)
{
    if (!*text)
        return reason_set(reason, -EINVAL, "give a device's name, such as fv0");
    ((struct status_options *)target)->device = text;
    return 0;
}

OPTION_FLAG(set_json, struct status_options, as_json)
OPTION_FLAG(set_cluster, struct status_options, shows_cluster)

static const struct command_spec command = {
    .name = "fairverbs status",
    .summary = "Shows each port and its tenants, with their rates over a quarter of a second.",
    .example = "fairverbs status --device fv0 --json",
    .options =
        (const struct option_spec[]){
            {"device", "NAME", "show only this device", set_device},
            {"cluster", NULL, "show instead each host, and the revision that it runs", set_cluster},
            {"json", NULL, "print JSON, with every counter", set_json},
            {0},
        },
};

static bool shows_port(const struct status_view *view, const struct port_status *port)
{
    return !view->device || strcmp(port->device, view->device) == 0;
}

static int check_device(const struct status_view *view, struct reason *reason)
{
    for (uint32_t i = 0; i < view->before.header.port_count; i++) {
        if (shows_port(view, &view->before.ports[i]))
            return 0;
    }
    return reason_set(reason, -ENODEV,
                      "the daemon has no device '%.100s'; 'fairverbs status' shows those it has",
                      view->device);
}

static int read_view(struct status_view *view, struct reason *reason)
{
    int socket = client_connect(reason);

    if (socket < 0)
        return socket;

    int error = client_read_status(socket, &view->before, reason);
    if (!error && view->device)
        error = check_device(view, reason);
    if (!error) {
        clock_sleep(INTERVAL_NS);
        error = client_read_status(socket, &view->now, reason);
    }
    close(socket);
    return error;
}

static uint64_t interval_ns(const struct status_view *view)
{
    return view->now.header.now_ns - view->before.header.now_ns;
}

static struct throughput throughput_of(const struct status_view *view,
                                       const struct tenant_status *tenant)
{
    const struct tenant_status *earlier = status_find(&view->before, tenant);

    /* A tenant that is missing from the first snapshot started during the interval, from zero. */
    return throughput_between(earlier ? &earlier->counters : &(struct tenant_counters){0},
                              &tenant->counters, interval_ns(view));
}

static void print_model(const struct port_model *model)
{
    if (model->link_messages_per_s)
        printf(", message rate %s", units_format_si((double)model->link_messages_per_s, "/s").text);
    if (model->qp_messages_per_s)
        printf(", QP message rate %s",
               units_format_si((double)model->qp_messages_per_s, "/s").text);
    if (model->delay_ns)
        printf(", delay %s", units_format_time((double)model->delay_ns).text);
    if (model->cached_qps)
        printf(", QP cache %" PRIu64, model->cached_qps);
}

static void print_heading(const struct status *status, uint32_t index)
{
    const struct port_status *port = &status->ports[index];
    const char *isolation = isolation_name(port->isolation);

    if (port->is_real)
        printf("%s port %" PRIu32 ": isolation %s, real device", port->device, port->number,
               isolation);
    else
        printf("%s: isolation %s, link rate %s", port->device, isolation,
               port->link_rate_bps ? units_format_si((double)port->link_rate_bps, "b/s").text
                                   : "unlimited");
    print_model(&port->model);
    if (status_link(status, index))
        printf(", address %s, MTU %" PRIu32, ip_format(&status->links[index].address.ip).text,
               status->links[index].mtu_bytes);
    putchar('\n');
}

static int print_port(const struct status_view *view, uint32_t index)
{
    struct columns columns = {.alignment = "lllrrrr"};

    print_heading(&view->now, index);
    for (uint32_t i = 0; i < view->now.header.tenant_count; i++) {
        const struct tenant_status *tenant = &view->now.tenants[i];

        if (tenant->port != index)
            continue;
        if (columns.count == 0)
            columns_add(&columns, "  TENANT\tACCOUNT\tCLASS\tWEIGHT\tQPS\tBANDWIDTH\tMESSAGES");

        struct throughput throughput = throughput_of(view, tenant);
        columns_add(&columns, "  %s\t%s%s\t%s%s\t%" PRIu32 "\t%" PRIu32 "\t%s\t%s", tenant->name,
                    tenant->account, tenant->requires_gate ? " (gate required)" : "",
                    class_name(tenant->class), tenant->class_is_pinned ? " (pinned)" : "",
                    tenant->weight, tenant->qps, units_format_si(throughput.rate_bps, "b/s").text,
                    units_format_si(throughput.messages_per_s, "/s").text);
    }
    if (columns.count == 0)
        printf("  no tenants\n");

    int error = columns_print(&columns);
    return error ? error : status_memory_print(&view->now, index);
}

static int print_tables(const struct status_view *view)
{
    int error = 0;

    if (!view->now.header.port_count)
        printf("no ports: the daemon has no software device, and no tenant has used a real one\n");
    for (uint32_t i = 0; !error && i < view->now.header.port_count; i++) {
        if (i > 0 && !view->device)
            putchar('\n');
        if (shows_port(view, &view->now.ports[i]))
            error = print_port(view, i);
    }
    return error;
}

static void set_integer(json_t *object, const char *key, uint64_t value)
{
    json_object_set_new(object, key, json_integer((json_int_t)value));
}

/* A rate is never negative. llround() would make `fairverbs` load libm. */
static uint64_t round_rate(double rate)
{
    return (uint64_t)(2 * rate + 1) / 2;
}

static void set_limits(json_t *object, const struct tenant_limits *limits)
{
    json_object_set_new(object, "max_rate_bps", json_output_setting(limits->max_rate_bps));
    json_object_set_new(object, "chunk_bytes", json_output_setting(limits->chunk_bytes));
    json_object_set_new(object, "bytes_per_wait",
                        limits->bytes_per_wait == GOVERNOR_NO_WAITS
                            ? json_integer(0)
                            : json_output_setting(limits->bytes_per_wait));
}

static json_t *tenant_to_json(const struct status_view *view, const struct tenant_status *tenant)
{
    struct throughput throughput = throughput_of(view, tenant);
    json_t *counters = json_object();
    json_t *object = json_pack("{s:I, s:s, s:s, s:s, s:b}", "id", (json_int_t)tenant->id, "name",
                               tenant->name, "account", tenant->account, "class",
                               class_name(tenant->class), "class_pinned", tenant->class_is_pinned);

    json_object_set_new(object, "requires_gate", json_boolean(tenant->requires_gate));
    set_integer(object, "weight", tenant->weight);
    set_limits(object, &tenant->limits);
    set_integer(object, "rate_bps", round_rate(throughput.rate_bps));
    set_integer(object, "messages_per_s", round_rate(throughput.messages_per_s));
    set_integer(object, "contexts", tenant->contexts);
    set_integer(object, "qps", tenant->qps);
    set_integer(object, "cqs", tenant->cqs);
    set_integer(object, "mrs", tenant->mrs);
    set_integer(object, "registered_bytes", tenant->registered_bytes);
    set_integer(object, "moved_bytes", tenant->moved_bytes);
    json_object_set_new(object, "memory", status_memory_to_json(tenant));
#define X(name, help) set_integer(counters, #name, tenant->counters.name);
    TENANT_COUNTERS(X)
#undef X
    json_object_set_new(object, "counters", counters);
    return object;
}

static json_t *link_to_json(const struct link_status *link)
{
    if (!link)
        return json_null();

    json_t *counters = json_object();
#define X(name, help) set_integer(counters, #name, link->counters.name);
    LINK_COUNTERS(X)
#undef X
    return json_pack("{s:s, s:i, s:i, s:o}", "address", ip_format(&link->address.ip).text,
                     "udp_port", link->address.port, "mtu_bytes", (int)link->mtu_bytes, "counters",
                     counters);
}

static json_t *port_to_json(const struct status_view *view, uint32_t index)
{
    const struct port_status *port = &view->now.ports[index];
    json_t *tenants = json_array();

    for (uint32_t i = 0; i < view->now.header.tenant_count; i++) {
        if (view->now.tenants[i].port == index)
            json_array_append_new(tenants, tenant_to_json(view, &view->now.tenants[i]));
    }
    return json_pack("{s:s, s:i, s:b, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "device",
                     port->device, "port", (int)port->number, "real", (int)port->is_real,
                     "isolation", isolation_name(port->isolation), "link_rate_bps",
                     json_output_setting(port->link_rate_bps), "link_messages_per_s",
                     json_output_setting(port->model.link_messages_per_s), "qp_messages_per_s",
                     json_output_setting(port->model.qp_messages_per_s), "link_delay_ns",
                     json_output_setting(port->model.delay_ns), "cached_qps",
                     json_output_setting(port->model.cached_qps), "link",
                     link_to_json(status_link(&view->now, index)), "tenants", tenants);
}

static int print_json(const struct status_view *view)
{
    json_t *ports = json_array();

    for (uint32_t i = 0; i < view->now.header.port_count; i++) {
        if (shows_port(view, &view->now.ports[i]))
            json_array_append_new(ports, port_to_json(view, i));
    }
    return json_output_print(json_pack("{s:I, s:I, s:o}", "daemon_pid",
                                       (json_int_t)view->now.header.daemon_pid, "interval_ns",
                                       (json_int_t)interval_ns(view), "ports", ports));
}

static int show_cluster(bool as_json)
{
    struct reason reason;
    json_t *cluster = daemon_json_show(NETWORK_SHOW_CLUSTER, &reason);

    return net_print_answer(cluster, as_json, net_print_cluster, &reason);
}

int command_status(int argc, char **argv)
{
    struct status_options options = {0};
    struct reason reason;

    enum options_outcome outcome = options_parse(&command, argc, argv, &options, NULL);
    if (outcome != OPTIONS_PARSED)
        return options_exit_status(outcome);
    if (options.shows_cluster)
        return show_cluster(options.as_json);

    struct status_view view = {.device = options.device};
    int error = read_view(&view, &reason);
    if (error)
        log_line("%s", reason.text);
    else
        error = options.as_json ? print_json(&view) : print_tables(&view);
    status_free(&view.before);
    status_free(&view.now);
    return error ? 1 : 0;
}
