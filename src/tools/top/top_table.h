/* What `top` shows: a tree of ports, accounts and tenants, with their figures over an interval. */
#pragma once

#include "tools/inspect/host_snapshot.h"

#define TOP_HISTORY 16

/* The member, its name for --sort, its heading, its width, its JSON key, and when it is dropped. */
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
    int rank; /* A narrow terminal keeps the lowest. */
};

extern const struct column_spec top_columns[COLUMN_COUNT];

/* A port's children are its accounts and what is unmanaged; theirs are tenants and QPs' owners. */
enum row_kind {
    ROW_PORT,
    ROW_ACCOUNT,
    ROW_UNMANAGED,
    ROW_TENANT,
    ROW_OWNER,
};

struct top_row {
    enum row_kind kind;
    size_t parent; /* A port is its own. */
    const struct port_snapshot *port;
    char name[2 * LIMIT_NAME_SIZE];
    uint64_t id;                 /* A tenant's, or an owner's pid. */
    const char *class;           /* A tenant's, or a port's isolation; or NULL. */
    double values[COLUMN_COUNT]; /* NaN: not known. */
    struct latencies latencies;
    uint64_t identity;
    float history[TOP_HISTORY]; /* Of bandwidth, the latest last. NaN: it was not there. */
};

/* Zeroed memory is an empty one. It is good while the interval's later reading is. */
struct top_table {
    struct top_row *rows;
    size_t *order; /* Each row is followed by its children. */
    size_t count;
    enum column sorted_by;
    bool is_reversed;
};

/* Replaces the rows, which keep their histories, and sorts them. Returns 0, or -ENOMEM. */
int top_table_update(struct top_table *table, const struct snapshot_interval *interval);

/* Names go up and figures go down, among the children of each row. */
void top_table_sort(struct top_table *table);
void top_table_free(struct top_table *table);

struct cell {
    char text[4 * LIMIT_NAME_SIZE];
};

/* Any column but the history. A name is indented by its depth. */
struct cell top_table_format(const struct top_row *row, enum column column);

/* Each prints on stdout, and returns 0, or a negative errno having said why. */
int top_table_print(const struct top_table *table);
int top_table_print_json(const struct top_table *table, const struct snapshot_interval *interval);
