/*
 * The table that `top` shows: a tree of ports, accounts and tenants, with their figures over one
 * interval.
 */
#pragma once

#include "tools/inspect/host_snapshot.h"

#define TOP_HISTORY 16

/* Each column's enum name, name for --sort, heading, width, JSON key and rank. */
#define TOP_COLUMNS(X)                                          \
    X(CLASS, "class", "CLASS", 7, NULL, 4)                      \
    X(BANDWIDTH, "bandwidth", "BANDWIDTH", 9, "rate_bps", 0)    \
    X(MESSAGES, "messages", "MESSAGES", 9, "messages_per_s", 3) \
    X(SHARE, "share", "SHARE", 6, "share", 1)                   \
    X(QPS, "qps", "QPS", 5, "qps", 6)                           \
    X(HELD, "held", "HELD", 5, "held", 5)                       \
    X(P50, "p50", "P50", 7, "p50_ns", 8)                        \
    X(P99, "p99", "P99", 7, "p99_ns", 2)                        \
    X(P999, "p99.9", "P99.9", 7, "p99_9_ns", 9)                 \
    X(HISTORY, NULL, "HISTORY", TOP_HISTORY, NULL, 7)

enum column {
    COLUMN_NAME,
#define X(member, name, heading, width, key, rank) COLUMN_##member,
    TOP_COLUMNS(X)
#undef X
    COLUMN_COUNT,
};

struct column_spec {
    const char *name, *heading;
    int width;
    const char *key;
    int rank; /* A narrow terminal keeps the columns of the lowest rank. */
};

extern const struct column_spec top_columns[COLUMN_COUNT];

/*
 * The children of a port are its accounts and, for a real port, the unmanaged traffic. The children
 * of an account are its tenants, and those of the unmanaged traffic are owners of QPs.
 */
enum row_kind {
    ROW_PORT,
    ROW_ACCOUNT,
    ROW_UNMANAGED,
    ROW_TENANT,
    ROW_OWNER,
};

struct top_row {
    enum row_kind kind;
    size_t parent; /* An index into the rows. A port is its own parent. */
    const struct port_snapshot *port;
    char name[2 * LIMIT_NAME_SIZE];
    uint64_t id;                 /* A tenant's id, or an owner's pid. */
    const char *class;           /* A tenant's class, a port's isolation mode, or NULL. */
    double values[COLUMN_COUNT]; /* NaN: not known. */
    struct latencies latencies;
    uint64_t identity;          /* A hash of the row's path in the tree, which finds its history. */
    float history[TOP_HISTORY]; /* Past bandwidths, the latest last. NaN if the row was absent. */
};

/* A zeroed table is empty. The rows point into the later snapshot of the last interval. */
struct top_table {
    struct top_row *rows;
    size_t *order; /* The rows' indices in display order: each row, then its children. */
    size_t count;
    enum column sorted_by;
    bool is_reversed;
    uint64_t latency_target_ns; /* The daemon's setting, or zero. */
};

/* Replaces the rows, which keep their histories, and sorts them. Returns 0, or -ENOMEM. */
int top_table_update(struct top_table *table, const struct snapshot_interval *interval);

/* Sorts the children of each row: names in ascending order, and figures in descending order. */
void top_table_sort(struct top_table *table);
void top_table_free(struct top_table *table);

/*
 * The latency tenant with the highest median, which the latency target is judged by. `port` is a
 * port's row, or NULL for all ports. Returns NULL if no latency tenant has been timed.
 */
const struct top_row *top_table_find_slowest(const struct top_table *table,
                                             const struct top_row *port);

/* Says whether the latency target is met. The text is empty if there is no target. */
struct reason top_table_describe_target(const struct top_table *table);

struct cell {
    char text[4 * LIMIT_NAME_SIZE];
};

/* Formats any column but the history. A name is indented by its depth in the tree. */
struct cell top_table_format(const struct top_row *row, enum column column);

/* These print on stdout. They return 0, or a negative errno after logging the error. */
int top_table_print(const struct top_table *table);
int top_table_print_json(const struct top_table *table, const struct snapshot_interval *interval);
