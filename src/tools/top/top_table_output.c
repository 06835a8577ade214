/* Formats the table of `top` as cells, as plain text and as JSON. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/units.h"
#include "tools/common/columns.h"
#include "tools/common/json_output.h"
#include "tools/top/top_table.h"

static void format_name(const struct top_row *row, struct cell *cell)
{
    static const char *const indents[] = {"", "  ", "  (", "    ", "    "};
    char *end = stpcpy(stpcpy(cell->text, indents[row->kind]), row->name);

    if (row->kind == ROW_UNMANAGED)
        sprintf(end, ")");
    else if (row->kind == ROW_OWNER && row->id)
        sprintf(end, " [%" PRIu64 "]", row->id);
    else if (row->kind == ROW_OWNER)
        sprintf(end, " [kernel]");
}

struct cell top_table_format(const struct top_row *row, enum column column)
{
    double value = row->values[column];
    struct cell cell = {"-"};

    if (column == COLUMN_NAME)
        format_name(row, &cell);
    else if (column == COLUMN_CLASS)
        sprintf(cell.text, "%s", row->class ? row->class : "-");
    else if (isnan(value))
        return cell;
    else if (column == COLUMN_BANDWIDTH || column == COLUMN_MESSAGES)
        sprintf(cell.text, "%s",
                units_format_si(value, column == COLUMN_BANDWIDTH ? "b/s" : "/s").text);
    else if (column == COLUMN_SHARE || column == COLUMN_HELD)
        sprintf(cell.text, "%.0f%%", 100 * value);
    else if (column == COLUMN_QPS)
        sprintf(cell.text, "%.0f", value);
    else
        sprintf(cell.text, "%s", units_format_time(value).text);
    return cell;
}

static bool meets_target(const struct top_table *table, const struct top_row *row)
{
    return row->values[COLUMN_P50] <= (double)table->latency_target_ns;
}

struct reason top_table_describe_target(const struct top_table *table)
{
    const struct top_row *slowest = top_table_find_slowest(table, NULL);
    struct units_text target = units_format_time((double)table->latency_target_ns);
    struct reason line = {""};

    if (table->latency_target_ns && slowest)
        reason_set(&line, 0, "latency target %s: %s, highest median %s (%s on %s)", target.text,
                   meets_target(table, slowest) ? "met" : "MISSED",
                   top_table_format(slowest, COLUMN_P50).text, slowest->name,
                   host_snapshot_name_port(slowest->port).text);
    else if (table->latency_target_ns)
        reason_set(&line, 0, "latency target %s: no latency tenant is active", target.text);
    return line;
}

int top_table_print(const struct top_table *table)
{
    struct columns columns = {.alignment = "llrrrrrrrr"};

    for (enum column column = 0; column < COLUMN_HISTORY; column++)
        columns_add(&columns, "%s", top_columns[column].heading);
    for (size_t i = 0; i < table->count; i++) {
        for (enum column column = 0; column < COLUMN_HISTORY; column++)
            columns_add(&columns, "%s",
                        top_table_format(&table->rows[table->order[i]], column).text);
    }

    int error = columns_print(&columns);
    if (!error && table->latency_target_ns)
        puts(top_table_describe_target(table).text);
    return error;
}

static json_t *row_to_json(const struct top_row *row)
{
    const struct port_snapshot *port = row->port;
    json_t *object = row->kind == ROW_PORT
                         ? json_pack("{s:s, s:i, s:b, s:s?, s:[], s:n}", "device", port->device,
                                     "port", (int)port->number, "real", port->is_real, "isolation",
                                     row->class, "accounts", "unmanaged")
                     : row->kind == ROW_ACCOUNT
                         ? json_pack("{s:s, s:[]}", "name", row->name, "tenants")
                     : row->kind == ROW_UNMANAGED ? json_pack("{s:[]}", "owners")
                     : row->kind == ROW_TENANT
                         ? json_pack("{s:I, s:s, s:s}", "id", (json_int_t)row->id, "name",
                                     row->name, "class", row->class)
                         : json_pack("{s:s, s:o}", "name", row->name, "pid",
                                     row->id ? json_integer((json_int_t)row->id) : json_null());

    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        double value = row->values[column];
        bool is_fraction = column == COLUMN_SHARE || column == COLUMN_HELD;

        if (top_columns[column].key && (row->kind != ROW_OWNER || column == COLUMN_QPS))
            json_object_set_new(object, top_columns[column].key,
                                is_fraction || isnan(value) ? json_output_number(value)
                                                            : json_integer(llround(value)));
    }
    return object;
}

static void add_target(json_t *object, const struct top_table *table, const struct top_row *port)
{
    const struct top_row *slowest = top_table_find_slowest(table, port);
    uint64_t target_ns = table->latency_target_ns;

    json_object_set_new(object, "latency_target_ns", json_output_setting(target_ns));
    json_object_set_new(object, "latency_target_met",
                        target_ns && slowest ? json_boolean(meets_target(table, slowest))
                                             : json_null());
}

int top_table_print_json(const struct top_table *table, const struct snapshot_interval *interval)
{
    json_t *ports = json_array(), *port = NULL, *group = NULL;

    for (size_t i = 0; i < table->count; i++) {
        const struct top_row *row = &table->rows[table->order[i]];
        json_t *object = row_to_json(row);

        if (row->kind == ROW_PORT)
            add_target(object, table, row);
        if (row->kind == ROW_PORT)
            json_array_append_new(ports, port = object);
        else if (row->kind == ROW_ACCOUNT)
            json_array_append_new(json_object_get(port, "accounts"), group = object);
        else if (row->kind == ROW_UNMANAGED)
            json_object_set_new(port, "unmanaged", group = object);
        else
            json_array_append_new(
                json_object_get(group, row->kind == ROW_TENANT ? "tenants" : "owners"), object);
    }
    return json_output_print(json_pack(
        "{s:I, s:o}", "interval_ns", llround(interval_seconds(interval) * SECOND), "ports", ports));
}
