#include "tools/top/top_table.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/digest.h"
#include "tools/inspect/qp_owners.h"

const struct column_spec top_columns[COLUMN_COUNT] = {{"name", "NAME", 0, NULL, 0},
#define X(member, name, heading, width, key, rank) {name, heading, width, key, rank},
                                                      TOP_COLUMNS(X)
#undef X
};

struct top_table_builder {
    const struct snapshot_interval *interval;
    double seconds;
    const struct port_snapshot *port;
    struct top_row *rows; /* add_port() makes room for all rows that a port can add. */
    size_t count;
};

static size_t add_row(struct top_table_builder *builder, enum row_kind kind, size_t parent,
                      const char *name)
{
    struct top_row *row = &builder->rows[builder->count];

    *row = (struct top_row){.kind = kind, .parent = parent, .port = builder->port};
    snprintf(row->name, sizeof(row->name), "%s", name);
    row->identity = digest_text(builder->rows[parent].identity + kind + 1, name);
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        row->values[column] = NAN;
    return builder->count++;
}

/* The share is a fraction of a software port's time, or of a real port's speed. */
static void set_traffic(const struct top_table_builder *builder, struct top_row *row,
                        const struct tenant_counters *counters)
{
    double *values = row->values, rate_bps = (double)builder->port->rate_bps;

    values[COLUMN_BANDWIDTH] = 8 * (double)counters->request_bytes / builder->seconds;
    values[COLUMN_MESSAGES] = (double)counters->requests / builder->seconds;
    if (!builder->port->is_real)
        values[COLUMN_SHARE] = fmin((double)counters->service_ns / SECOND / builder->seconds, 1);
    else if (rate_bps > 0)
        values[COLUMN_SHARE] = values[COLUMN_BANDWIDTH] / rate_bps;
}

/* A sum starts as NaN, which fmax() turns into zero. */
static void add_value(struct top_row *sum, const struct top_row *row, enum column column)
{
    sum->values[column] = fmax(sum->values[column], 0) + row->values[column];
}

static void add_to_ancestors(struct top_table_builder *builder, const struct top_row *row)
{
    for (struct top_row *sum = &builder->rows[row->parent];; sum = &builder->rows[sum->parent]) {
        add_value(sum, row, COLUMN_QPS);
        sum->values[COLUMN_HELD] = fmax(sum->values[COLUMN_HELD], row->values[COLUMN_HELD]);
        latencies_add(&sum->latencies, &row->latencies);
        if (sum->kind == ROW_PORT)
            return;
        for (enum column column = COLUMN_BANDWIDTH;
             row->kind == ROW_TENANT && column <= COLUMN_SHARE; column++)
            add_value(sum, row, column);
    }
}

static size_t find_account(struct top_table_builder *builder, size_t port, const char *name)
{
    for (size_t i = port; i < builder->count; i++) {
        if (builder->rows[i].kind == ROW_ACCOUNT && strcmp(builder->rows[i].name, name) == 0)
            return i;
    }
    return add_row(builder, ROW_ACCOUNT, port, name);
}

static void add_tenant(struct top_table_builder *builder, size_t port,
                       const struct tenant_status *latest)
{
    struct tenant_status tenant = interval_tenant(builder->interval, latest);
    size_t account = find_account(builder, port, tenant.account);
    struct top_row *row = &builder->rows[add_row(builder, ROW_TENANT, account, tenant.name)];

    row->id = tenant.id;
    row->class = class_name(tenant.class);
    row->latencies = tenant.latencies;
    set_traffic(builder, row, &tenant.counters);
    row->values[COLUMN_QPS] = tenant.qps;
    row->values[COLUMN_HELD] = fmin((double)tenant.counters.held_ns / SECOND / builder->seconds, 1);
    add_to_ancestors(builder, row);
}

/*
 * Adds the rows for a real port's unmanaged traffic, and returns its size in bytes. The size is an
 * estimate: the bytes that the port has sent, less packet headers, less the payload that gates have
 * posted. READs are left out of that payload, because their data arrives.
 */
static uint64_t add_unmanaged(struct top_table_builder *builder, size_t port,
                              const struct tenant_counters *gated, const struct qp_owners *owners)
{
    struct wire_counts wire = interval_wire(builder->interval, builder->port);
    uint64_t known = wire.sent_packets * real_port_header_bytes(&builder->port->real) +
                     gated->request_bytes - min_u64(gated->read_bytes, gated->request_bytes);
    struct tenant_counters rest = {.request_bytes =
                                       wire.sent_bytes - min_u64(known, wire.sent_bytes)};
    size_t unmanaged = add_row(builder, ROW_UNMANAGED, port, "unmanaged");

    if (wire.source != WIRE_UNKNOWN)
        set_traffic(builder, &builder->rows[unmanaged], &rest);
    builder->rows[unmanaged].values[COLUMN_MESSAGES] = NAN;
    for (size_t i = 0; i < owners->count; i++) {
        struct top_row *row =
            &builder->rows[add_row(builder, ROW_OWNER, unmanaged, owners->all[i].name)];

        row->id = owners->all[i].pid;
        row->values[COLUMN_QPS] = (double)owners->all[i].qps;
        add_to_ancestors(builder, row);
    }
    return rest.request_bytes;
}

static int add_port(struct top_table_builder *builder)
{
    const struct host_snapshot *now = builder->interval->now;
    const struct status *status = &now->status;
    struct tenant_counters totals = interval_totals(builder->interval, builder->port);
    struct qp_owners owners = {0};

    /* Ignore a failure: the other rows are still useful, and `doctor` reports the cause. */
    if (builder->port->is_real)
        qp_owners_find_unmanaged(now, builder->port, &owners);

    size_t most = builder->count + 2 * (size_t)status->header.tenant_count + owners.count + 2;
    struct top_row *rows = reallocarray(builder->rows, most, sizeof(*rows));
    if (rows) {
        builder->rows = rows;

        size_t port =
            add_row(builder, ROW_PORT, builder->count, host_snapshot_name_port(builder->port).text);
        rows[port].class = host_snapshot_isolation(now, builder->port);
        rows[port].values[COLUMN_QPS] = 0;
        for (uint32_t i = 0; i < status->header.tenant_count; i++) {
            if ((int)status->tenants[i].port == builder->port->index)
                add_tenant(builder, port, &status->tenants[i]);
        }
        if (builder->port->is_real)
            totals.request_bytes += add_unmanaged(builder, port, &totals, &owners);
        set_traffic(builder, &rows[port], &totals);
    }
    free(owners.all);
    return rows ? 0 : -ENOMEM;
}

static void finish_row(struct top_row *row, const struct top_table *previous)
{
    const struct top_row *previous_row = NULL;

    row->values[COLUMN_P50] = latencies_quantile_ns(&row->latencies, 0.5);
    row->values[COLUMN_P99] = latencies_quantile_ns(&row->latencies, 0.99);
    row->values[COLUMN_P999] = latencies_quantile_ns(&row->latencies, 0.999);
    for (size_t i = 0; i < previous->count && !previous_row; i++)
        previous_row = previous->rows[i].identity == row->identity ? &previous->rows[i] : NULL;
    for (size_t i = 1; i < TOP_HISTORY; i++)
        row->history[i - 1] = previous_row ? previous_row->history[i] : NAN;
    row->history[TOP_HISTORY - 1] = (float)row->values[COLUMN_BANDWIDTH];
}

int top_table_update(struct top_table *table, const struct snapshot_interval *interval)
{
    struct top_table_builder builder = {.interval = interval,
                                        .seconds = interval_seconds(interval)};
    int error = 0;

    for (uint32_t i = 0; !error && i < interval->now->port_count; i++) {
        builder.port = &interval->now->ports[i];
        error = add_port(&builder);
    }
    for (size_t i = 0; i < builder.count; i++)
        finish_row(&builder.rows[i], table);
    top_table_free(table);
    table->rows = builder.rows;
    table->latency_target_ns = interval->now->status.header.latency_target_ns;
    if (error || !(table->order = calloc(builder.count + 1, sizeof(*table->order))))
        return -ENOMEM;
    for (; table->count < builder.count; table->count++)
        table->order[table->count] = table->count;
    top_table_sort(table);
    return 0;
}

const struct top_row *top_table_find_slowest(const struct top_table *table,
                                             const struct top_row *port)
{
    const struct top_row *slowest = NULL;

    for (const struct top_row *row = table->rows; row < table->rows + table->count; row++) {
        if (row->kind == ROW_TENANT && strcmp(row->class, class_name(CLASS_LATENCY)) == 0 &&
            (!port || row->port == port->port) &&
            row->values[COLUMN_P50] > (slowest ? slowest->values[COLUMN_P50] : 0))
            slowest = row;
    }
    return slowest;
}

static int compare_siblings(const struct top_table *table, const struct top_row *a,
                            const struct top_row *b)
{
    enum column column = table->sorted_by;
    double first = fmax(a->values[column], -1), second = fmax(b->values[column], -1);
    int order =
        column == COLUMN_CLASS && a->class && b->class ? strcmp(a->class, b->class)
                                                       : (first < second) - (first > second);

    if (!order)
        order = strverscmp(a->name, b->name);
    if (!order || a->kind == ROW_PORT)
        return a < b ? -1 : 1;
    return table->is_reversed ? -order : order;
}

static int depth_of(const struct top_row *row)
{
    return row->kind == ROW_PORT ? 0 : row->kind < ROW_TENANT ? 1 : 2;
}

/* Orders the tree depth first. Two rows compare as their ancestors that are siblings do. */
static int compare_rows(const void *first, const void *second, void *argument)
{
    const struct top_table *table = argument;
    const struct top_row *a = &table->rows[*(const size_t *)first];
    const struct top_row *b = &table->rows[*(const size_t *)second];
    int deeper = depth_of(a) - depth_of(b);

    while (depth_of(a) > depth_of(b))
        a = &table->rows[a->parent];
    while (depth_of(b) > depth_of(a))
        b = &table->rows[b->parent];
    if (a == b)
        return deeper;
    while (a->kind != ROW_PORT && a->parent != b->parent) {
        a = &table->rows[a->parent];
        b = &table->rows[b->parent];
    }
    return compare_siblings(table, a, b);
}

void top_table_sort(struct top_table *table)
{
    if (table->count)
        qsort_r(table->order, table->count, sizeof(*table->order), compare_rows, table);
}

void top_table_free(struct top_table *table)
{
    free(table->rows);
    free(table->order);
    *table = (struct top_table){.sorted_by = table->sorted_by, .is_reversed = table->is_reversed};
}
