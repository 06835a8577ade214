/*
 * Tells the export whose request it is serving, which NBD cannot carry. A BPF program runs when the
 * kernel issues a request to the device, before the request is sent. The program finds the nearest
 * labelled cgroup at or above the request's cgroup, and stores that label in a table that the
 * export has mapped, at the request's first page. The kernel has at most one swap request for a
 * page at a time, so the label is still there when the request arrives.
 *
 * Any thread may call labels_get(). Only one thread calls the other functions.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "base/log.h"
#include "services/swap/config/tuning.h"

/* The program looks at this many cgroups, from the request's cgroup upwards. */
#define LABELS_MAX_DEPTH 32

/* A zeroed struct has no labels. */
struct labels {
    _Atomic uint8_t *_Atomic table; /* A label for each page. It stays until labels_close(). */
    size_t table_bytes;
    int table_map, cgroup_map; /* Valid once there is a table. */
    bool is_attached;
    int link;
    uint64_t cgroup_ids[APP_TABLE_SIZE]; /* The keys in `cgroup_map`. */
};

/*
 * Starts labelling the requests to `device`, which has `pages` pages in every call. Needs CAP_BPF
 * and CAP_PERFMON. Returns 0 or a negative errno.
 */
int labels_attach(struct labels *labels, dev_t device, uint64_t pages, struct reason *reason);

/* Stops labelling, and clears the table. Idempotent. */
void labels_detach(struct labels *labels);
void labels_close(struct labels *labels);

/*
 * Gives the label i + 1 to the cgroup with the ID `ids[i]`, unless that ID is zero. Call it only
 * while attached. Returns 0 or a negative errno.
 */
int labels_assign(struct labels *labels, const uint64_t ids[APP_TABLE_SIZE], struct reason *reason);

/* The label of the latest request that started at this page, or zero. */
static inline unsigned labels_get(const struct labels *labels, uint64_t page)
{
    _Atomic uint8_t *table = labels->table;

    return table ? atomic_load_explicit(&table[page], memory_order_relaxed) : 0;
}
