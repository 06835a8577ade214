#include "host/report/metrics.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/report/stats_snapshot.h"
#include "sysfs/real_port.h"

/* The bounds of the exported histogram's buckets grow fourfold: 1.024 us, 4.096 us and so on. */
#define BUCKET_STRIDE (2 << LATENCY_STEP_BITS)

struct counter_metric {
    const char *name, *help;
    size_t offset;
};

static const struct counter_metric tenant_counters[] = {
#define X(name, help) {#name, help, offsetof(struct tenant_counters, name)},
    TENANT_COUNTERS(X)
#undef X
};

static const struct counter_metric link_counters[] = {
#define X(name, help) {#name, help, offsetof(struct link_counters, name)},
    LINK_COUNTERS(X)
#undef X
};

static const struct counter_metric engine_counters[] = {
#define X(name, help) {#name, help, offsetof(struct engine_counters, name)},
    ENGINE_COUNTERS(X)
#undef X
};

static const struct counter_metric wire_counters[] = {
    {"sent_bytes", "Sent by a real port, with headers", offsetof(struct wire_counts, sent_bytes)},
    {"sent_packets", "Sent by a real port", offsetof(struct wire_counts, sent_packets)},
    {"received_bytes", "Received by a real port, with headers",
     offsetof(struct wire_counts, received_bytes)},
    {"received_packets", "Received by a real port", offsetof(struct wire_counts, received_packets)},
};

/* The labels of one port, account or tenant, and its values. Escaping can double a name's size. */
struct metric_series {
    char text[8 * LIMIT_NAME_SIZE];
    const void *counters, *row;
};

/* The series of one kind, such as "tenant". Its metrics are named fairverbs_KIND_NAME. */
struct metric_family {
    FILE *page;
    const char *kind;
    size_t count;
    struct metric_series series[METRICS_MAX_ROWS];
    char name[128]; /* The metric that is being written. */
};

static void begin_kind(struct metric_family *family, const char *kind)
{
    family->kind = kind;
    family->count = 0;
}

static char *add_label(char *end, const char *label, const char *value)
{
    end += sprintf(end, ",%s=\"", label);
    for (; *value; value++) {
        if (strchr("\"\\\n", *value))
            *end++ = '\\';
        *end++ = (char)(*value == '\n' ? 'n' : *value);
    }
    return stpcpy(end, "\"");
}

/* Returns the end of the new series' labels. A device's name needs no escaping. */
static char *add_series(struct metric_family *family, const char *device, uint32_t port,
                        const void *counters, const void *row)
{
    struct metric_series *series = &family->series[family->count++];

    series->counters = counters;
    series->row = row;
    return series->text + sprintf(series->text, "device=\"%s\",port=\"%u\"", device, port);
}

static void declare_metric(struct metric_family *family, const char *name, const char *type,
                           const char *help)
{
    snprintf(family->name, sizeof(family->name), "fairverbs_%s_%s", family->kind, name);
    fprintf(family->page, "# HELP %s %s.\n# TYPE %s %s\n", family->name, help, family->name, type);
}

static void write_sample(const struct metric_family *family, size_t index, uint64_t value)
{
    fprintf(family->page, "%s{%s} %" PRIu64 "\n", family->name, family->series[index].text, value);
}

static uint64_t value_of(const void *counters, const struct counter_metric *counter)
{
    return *(const uint64_t *)((const char *)counters + counter->offset);
}

static void write_counters(struct metric_family *family, const struct counter_metric *counters,
                           size_t count)
{
    for (const struct counter_metric *each = counters; family->count && each < counters + count;
         each++) {
        int stem = (int)(strlen(each->name) - strlen("_ns"));
        bool is_time = strcmp(each->name + stem, "_ns") == 0;
        char name[64];

        snprintf(name, sizeof(name), "%.*s%s_total", is_time ? stem : INT_MAX, each->name,
                 is_time ? "_seconds" : "");
        declare_metric(family, name, "counter", each->help);
        for (size_t i = 0; i < family->count; i++) {
            uint64_t value = value_of(family->series[i].counters, each);

            if (is_time)
                fprintf(family->page, "%s{%s} %.9f\n", family->name, family->series[i].text,
                        (double)value / SECOND);
            else
                write_sample(family, i, value);
        }
    }
}

/* `value` is an expression in `row`. */
#define WRITE_GAUGE(family, type, name, help, value)   \
    do {                                               \
        declare_metric(family, name, "gauge", help);   \
        for (size_t i = 0; i < (family)->count; i++) { \
            const type *row = (family)->series[i].row; \
            write_sample(family, i, value);            \
        }                                              \
    } while (0)

static void write_daemon(struct metric_family *family, const struct status_header *header)
{
    begin_kind(family, "build");
    declare_metric(family, "info", "gauge", "The daemon's version");
    fprintf(family->page, "%s{version=\"%s\"} 1\n", family->name, header->version);
    begin_kind(family, "engine");
    declare_metric(family, "seconds_total", "counter", "The time of the software devices' engine");
    for (size_t i = 0; i < ARRAY_SIZE(engine_counters); i++) {
        const char *name = engine_counters[i].name;

        fprintf(family->page, "%s{cause=\"%.*s\"} %.9f\n", family->name,
                (int)(strlen(name) - strlen("_ns")), name,
                (double)value_of(&header->engine, &engine_counters[i]) / SECOND);
    }
}

static void write_ports(struct metric_family *family, const struct status *status)
{
    const struct port_status *ports = status->ports;

    begin_kind(family, "port");
    for (uint32_t i = 0; i < status->header.port_count; i++)
        add_series(family, ports[i].device, ports[i].number, &status->totals[i], NULL);
    declare_metric(family, "info", "gauge",
                   "A port's isolation mode, and whether its device is real");
    for (size_t i = 0; i < family->count; i++)
        fprintf(family->page, "%s{%s,isolation=\"%s\",real=\"%s\"} 1\n", family->name,
                family->series[i].text, isolation_name(ports[i].isolation),
                ports[i].is_real ? "true" : "false");
    write_counters(family, tenant_counters, ARRAY_SIZE(tenant_counters));

    begin_kind(family, "link");
    for (uint32_t i = 0; i < status->header.port_count; i++) {
        if (status_link(status, i))
            add_series(family, ports[i].device, ports[i].number, &status->links[i].counters, NULL);
    }
    write_counters(family, link_counters, ARRAY_SIZE(link_counters));
}

static void write_wires(struct metric_family *family)
{
    struct real_port ports[LIMIT_PORTS];
    struct wire_counts counts[LIMIT_PORTS];
    uint32_t count = real_ports_list(REAL_SYSFS, ports);

    begin_kind(family, "wire");
    for (uint32_t i = 0; i < count; i++) {
        counts[i] = ports[i].is_ours ? (struct wire_counts){0} : real_port_count(&ports[i]);
        if (counts[i].source != WIRE_UNKNOWN)
            add_series(family, ports[i].device, ports[i].number, &counts[i], &ports[i]);
    }
    write_counters(family, wire_counters, ARRAY_SIZE(wire_counters));
    if (family->count)
        WRITE_GAUGE(family, struct real_port, "rate_bytes_per_second", "A real port's speed",
                    row->rate_bps / 8);
}

static int compare_costs(const struct tenant_counters *a, const struct tenant_counters *b)
{
    uint64_t first = a->request_bytes + a->target_bytes + COST_PER_REQUEST * a->requests;
    uint64_t second = b->request_bytes + b->target_bytes + COST_PER_REQUEST * b->requests;

    return (first < second) - (first > second);
}

static int compare_accounts(const void *a, const void *b)
{
    return compare_costs(&((const struct account_status *)a)->counters,
                         &((const struct account_status *)b)->counters);
}

static int compare_tenants(const void *a, const void *b)
{
    return compare_costs(&((const struct tenant_status *)a)->counters,
                         &((const struct tenant_status *)b)->counters);
}

static void write_omitted(struct metric_family *family, size_t all)
{
    declare_metric(family, "omitted", "gauge", "How many have no series, since there are too many");
    fprintf(family->page, "%s %zu\n", family->name, all - family->count);
}

static void write_accounts(struct metric_family *family, const struct status *status,
                           struct account_stats *accounts)
{
    begin_kind(family, "account");
    qsort(accounts->rows, accounts->count, sizeof(*accounts->rows), compare_accounts);
    for (size_t i = 0; i < min_u64(accounts->count, METRICS_MAX_ROWS); i++) {
        const struct account_status *row = &accounts->rows[i];
        const struct port_status *port = &status->ports[row->port];

        add_label(add_series(family, port->device, port->number, &row->counters, row), "account",
                  row->name);
    }
    write_omitted(family, accounts->count);
    WRITE_GAUGE(family, struct account_status, "weight", "Among accounts", row->weight);
    WRITE_GAUGE(family, struct account_status, "tenants", "On the port", row->tenants);
    WRITE_GAUGE(family, struct account_status, "qps", "Queue pairs on the port", row->qps);
    write_counters(family, tenant_counters, ARRAY_SIZE(tenant_counters));
}

static void write_latencies(const struct metric_family *family, const char *labels,
                            const struct latencies *latencies)
{
    uint64_t count = 0;

    for (uint32_t i = 0; i < LATENCY_BUCKETS; i++) {
        if (i && i % BUCKET_STRIDE == 0)
            fprintf(family->page, "%s_bucket{%s,le=\"%.12g\"} %" PRIu64 "\n", family->name, labels,
                    (double)latencies_bound_ns(i) / SECOND, count);
        count += latencies->counts[i];
    }
    fprintf(family->page, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", family->name, labels, count);
    fprintf(family->page, "%s_sum{%s} %.9f\n", family->name, labels,
            (double)latencies->sum_ns / SECOND);
    fprintf(family->page, "%s_count{%s} %" PRIu64 "\n", family->name, labels, count);
}

static void write_tenants(struct metric_family *family, struct status *status)
{
    struct tenant_status *rows = status->tenants;

    begin_kind(family, "tenant");
    qsort(rows, status->header.tenant_count, sizeof(*rows), compare_tenants);
    for (size_t i = 0; i < min_u64(status->header.tenant_count, METRICS_MAX_ROWS); i++) {
        const struct port_status *port = &status->ports[rows[i].port];
        char *end = add_series(family, port->device, port->number, &rows[i].counters, &rows[i]);

        add_label(add_label(end, "account", rows[i].account), "tenant", rows[i].name);
    }
    write_omitted(family, status->header.tenant_count);
    declare_metric(family, "info", "gauge", "A tenant's class");
    for (size_t i = 0; i < family->count; i++)
        fprintf(family->page, "%s{%s,class=\"%s\"} 1\n", family->name, family->series[i].text,
                class_name(rows[i].class));
    WRITE_GAUGE(family, struct tenant_status, "weight", "Within its account", row->weight);
    WRITE_GAUGE(family, struct tenant_status, "qps", "Queue pairs on the port", row->qps);
    WRITE_GAUGE(family, struct tenant_status, "registered_bytes", "On a software port",
                row->registered_bytes);
    write_counters(family, tenant_counters, ARRAY_SIZE(tenant_counters));
    declare_metric(family, "latency_seconds", "histogram",
                   "A sample of requests, from post until the program had their completion");
    for (size_t i = 0; i < family->count; i++)
        write_latencies(family, family->series[i].text, &rows[i].latencies);
}

int metrics_write(FILE *page, struct registry *registry)
{
    struct metric_family *family = malloc(sizeof(*family));
    struct account_stats accounts = {0};
    struct status status;
    int error =
        stats_snapshot_take(registry, &(struct caller){.is_operator = true}, &status, &accounts);

    if (!error && family) {
        family->page = page;
        write_daemon(family, &status.header);
        write_ports(family, &status);
        write_wires(family);
        write_accounts(family, &status, &accounts);
        write_tenants(family, &status);
    }
    if (!family)
        error = -ENOMEM;
    free(family);
    free(accounts.rows);
    status_free(&status);
    return error;
}
