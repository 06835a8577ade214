#include "tools/top/top_table.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/digest.h"
#include "tools/inspect/qp_owners.h"

const struct column_spec survey_columns[COLUMN_COUNT] = {{"name", "NAME", 0, NULL, 0},
#define X(member, name, heading, width, key, rank) {name, heading, width, key, rank},
                                                         SURVEY_COLUMNS(X)
#undef X
};

struct draft {
    const struct reading_interval *interval;
    double seconds;
    const struct seen_port *port;
    struct survey_row *rows; /* With room for all. */
    size_t count;
};

static size_t add_row(struct draft *draft, enum row_kind kind, size_t parent, const char *name)
{
    struct survey_row *row = &draft->rows[draft->count];

    *row = (struct survey_row){.kind = kind, .parent = parent, .port = draft->port};
    snprintf(row->name, sizeof(row->name), "%s", name);
    row->identity = digest_text(draft->rows[parent].identity + kind + 1, name);
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        row->values[column] = NAN;
    return draft->count++;
}

/* A share is of a software port's time, and of a real port's speed. */
static void set_traffic(const struct draft *draft, struct survey_row *row,
                        const struct tenant_counters *counters)
{
    double *values = row->values, rate_bps = (double)draft->port->rate_bps;

    values[COLUMN_BANDWIDTH] = 8 * (double)counters->request_bytes / draft->seconds;
    values[COLUMN_MESSAGES] = (double)counters->requests / draft->seconds;
    if (!draft->port->is_real)
        values[COLUMN_SHARE] = fmin((double)counters->service_ns / SECOND / draft->seconds, 1);
    else if (rate_bps > 0)
        values[COLUMN_SHARE] = values[COLUMN_BANDWIDTH] / rate_bps;
}

static void add_value(struct survey_row *sum, const struct survey_row *row, enum column column)
{
    sum->values[column] = fmax(sum->values[column], 0) + row->values[column];
}

static void add_to_ancestors(struct draft *draft, const struct survey_row *row)
{
    for (struct survey_row *sum = &draft->rows[row->parent];; sum = &draft->rows[sum->parent]) {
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

static size_t find_account(struct draft *draft, size_t port, const char *name)
{
    for (size_t i = port; i < draft->count; i++) {
        if (draft->rows[i].kind == ROW_ACCOUNT && strcmp(draft->rows[i].name, name) == 0)
            return i;
    }
    return add_row(draft, ROW_ACCOUNT, port, name);
}

static void add_tenant(struct draft *draft, size_t port, const struct tenant_status *latest)
{
    struct tenant_status tenant = interval_tenant(draft->interval, latest);
    size_t account = find_account(draft, port, tenant.account);
    struct survey_row *row = &draft->rows[add_row(draft, ROW_TENANT, account, tenant.name)];

    row->id = tenant.id;
    row->class = class_name(tenant.class);
    row->latencies = tenant.latencies;
    set_traffic(draft, row, &tenant.counters);
    row->values[COLUMN_QPS] = tenant.qps;
    row->values[COLUMN_HELD] = fmin((double)tenant.counters.held_ns / SECOND / draft->seconds, 1);
    add_to_ancestors(draft, row);
}

/* The payload that the port has sent and no gate has given it. Returns its size. */
static uint64_t add_unmanaged(struct draft *draft, size_t port, const struct tenant_counters *gated,
                              const struct qp_owners *owners)
{
    struct wire_counts wire = interval_wire(draft->interval, draft->port);
    uint64_t known = wire.sent_packets * real_port_header_bytes(&draft->port->real) +
                     gated->request_bytes - min_u64(gated->read_bytes, gated->request_bytes);
    struct tenant_counters rest = {.request_bytes =
                                       wire.sent_bytes - min_u64(known, wire.sent_bytes)};
    size_t unmanaged = add_row(draft, ROW_UNMANAGED, port, "unmanaged");

    if (wire.source != WIRE_UNKNOWN)
        set_traffic(draft, &draft->rows[unmanaged], &rest);
    draft->rows[unmanaged].values[COLUMN_MESSAGES] = NAN;
    for (size_t i = 0; i < owners->count; i++) {
        struct survey_row *row =
            &draft->rows[add_row(draft, ROW_OWNER, unmanaged, owners->all[i].name)];

        row->id = owners->all[i].pid;
        row->values[COLUMN_QPS] = (double)owners->all[i].qps;
        add_to_ancestors(draft, row);
    }
    return rest.request_bytes;
}

static int add_port(struct draft *draft)
{
    const struct reading *now = draft->interval->now;
    const struct status *status = &now->status;
    struct tenant_counters totals = interval_totals(draft->interval, draft->port);
    struct qp_owners owners = {0};

    /* Without them there is still much to show, and `doctor` says why they are missing. */
    if (draft->port->is_real)
        qp_owners_find_unmanaged(now, draft->port, &owners);

    size_t most = draft->count + 2 * (size_t)status->header.tenant_count + owners.count + 2;
    struct survey_row *rows = reallocarray(draft->rows, most, sizeof(*rows));
    if (rows) {
        draft->rows = rows;

        size_t port = add_row(draft, ROW_PORT, draft->count, reading_name_port(draft->port).text);
        rows[port].class = reading_isolation(now, draft->port);
        rows[port].values[COLUMN_QPS] = 0;
        for (uint32_t i = 0; i < status->header.tenant_count; i++) {
            if ((int)status->tenants[i].port == draft->port->index)
                add_tenant(draft, port, &status->tenants[i]);
        }
        if (draft->port->is_real)
            totals.request_bytes += add_unmanaged(draft, port, &totals, &owners);
        set_traffic(draft, &rows[port], &totals);
    }
    free(owners.all);
    return rows ? 0 : -ENOMEM;
}

static void finish_row(struct survey_row *row, const struct survey *former)
{
    const struct survey_row *was = NULL;

    row->values[COLUMN_P50] = latencies_quantile_ns(&row->latencies, 0.5);
    row->values[COLUMN_P99] = latencies_quantile_ns(&row->latencies, 0.99);
    row->values[COLUMN_P999] = latencies_quantile_ns(&row->latencies, 0.999);
    for (size_t i = 0; i < former->count && !was; i++)
        was = former->rows[i].identity == row->identity ? &former->rows[i] : NULL;
    for (size_t i = 1; i < SURVEY_HISTORY; i++)
        row->history[i - 1] = was ? was->history[i] : NAN;
    row->history[SURVEY_HISTORY - 1] = (float)row->values[COLUMN_BANDWIDTH];
}

int survey_update(struct survey *survey, const struct reading_interval *interval)
{
    struct draft draft = {.interval = interval, .seconds = interval_seconds(interval)};
    int error = 0;

    for (uint32_t i = 0; !error && i < interval->now->port_count; i++) {
        draft.port = &interval->now->ports[i];
        error = add_port(&draft);
    }
    for (size_t i = 0; i < draft.count; i++)
        finish_row(&draft.rows[i], survey);
    survey_free(survey);
    survey->rows = draft.rows;
    if (error || !(survey->order = calloc(draft.count + 1, sizeof(*survey->order))))
        return -ENOMEM;
    for (; survey->count < draft.count; survey->count++)
        survey->order[survey->count] = survey->count;
    survey_sort(survey);
    return 0;
}

static int compare_siblings(const struct survey *survey, const struct survey_row *a,
                            const struct survey_row *b)
{
    enum column column = survey->sorted_by;
    double first = fmax(a->values[column], -1), second = fmax(b->values[column], -1);
    int order =
        column == COLUMN_CLASS && a->class && b->class ? strcmp(a->class, b->class)
                                                       : (first < second) - (first > second);

    if (!order)
        order = strverscmp(a->name, b->name);
    if (!order || a->kind == ROW_PORT)
        return a < b ? -1 : 1;
    return survey->is_reversed ? -order : order;
}

static int depth_of(const struct survey_row *row)
{
    return row->kind == ROW_PORT ? 0 : row->kind < ROW_TENANT ? 1 : 2;
}

static int compare_rows(const void *first, const void *second, void *argument)
{
    const struct survey *survey = argument;
    const struct survey_row *a = &survey->rows[*(const size_t *)first];
    const struct survey_row *b = &survey->rows[*(const size_t *)second];
    int deeper = depth_of(a) - depth_of(b);

    while (depth_of(a) > depth_of(b))
        a = &survey->rows[a->parent];
    while (depth_of(b) > depth_of(a))
        b = &survey->rows[b->parent];
    if (a == b)
        return deeper;
    while (a->kind != ROW_PORT && a->parent != b->parent) {
        a = &survey->rows[a->parent];
        b = &survey->rows[b->parent];
    }
    return compare_siblings(survey, a, b);
}

void survey_sort(struct survey *survey)
{
    if (survey->count)
        qsort_r(survey->order, survey->count, sizeof(*survey->order), compare_rows, survey);
}

void survey_free(struct survey *survey)
{
    free(survey->rows);
    free(survey->order);
    *survey = (struct survey){.sorted_by = survey->sorted_by, .is_reversed = survey->is_reversed};
}
