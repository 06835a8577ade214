/*
 * Decides whose pages are posted next. A QP sends in order, so only a window of pages is let into
 * the device, and the other requests wait here, in a fair queue with three levels:
 * - latency-critical applications against the others, 16 to 1;
 * - the applications of each group, by weight;
 * - an application's loads against its stores, 3 to 1. Demand loads go before prefetches.
 *
 * The module does no I/O and reads no clock. The store's lock protects it.
 */
#pragma once

#include "sched/fair.h"
#include "services/swap/config/tuning.h"

#define CRITICAL_WEIGHT 16 /* Not a strict priority, so that the other applications progress. */

enum swap_kind {
    KIND_DEMAND,
    KIND_STORE,
    KIND_PREFETCH,
    KINDS,
};

/* The unit that requests are charged to. */
struct application {
    struct app_config config;
    struct fair_node node, loads, stores;
    struct list queues[KINDS];
    uint64_t pages[KINDS], prefetch_hits; /* Counts of pages, for the status. */
    /* For prefetch.c: the page that would continue a sequential run, and the run's length. */
    uint64_t next_page;
    uint32_t streak;
};

/* A request in the scheduler. It is issued in pieces, each at most a quarter of the window. */
struct scheduler_entry {
    struct list link;
    struct application *application;
    enum swap_kind kind;
    uint32_t pages, copies; /* `copies` is the number of links that each page goes to. */
    uint32_t issued;        /* The pages that have been issued so far. */
};

struct scheduler {
    struct fair_node root, critical, ordinary;
    uint32_t backlog;                 /* The entries that are waiting. */
    uint32_t window_pages, in_flight; /* In pages. Each copy of a page counts. */
    uint64_t critical_until_ns;       /* Until then, a critical application counts as present. */
    /* The pieces' delays in the device: the least ever, and the sum of the current samples. */
    uint64_t shortest_ns, sum_ns;
    uint32_t samples;
};

void scheduler_init(struct scheduler *scheduler);
void scheduler_add(struct scheduler *scheduler, struct application *application);

/* Changes an application's name, weight and class. It may have entries waiting. */
void scheduler_configure(struct scheduler *scheduler, struct application *application,
                         const struct app_config *config);

void scheduler_enqueue(struct scheduler *scheduler, struct scheduler_entry *entry, uint64_t now_ns);

/* Moves a waiting prefetch to the queue of demand loads. Does nothing to any other entry. */
void scheduler_promote(struct scheduler_entry *entry);

/*
 * Issues the next piece, which is the next `*pages` pages of the returned entry. Returns NULL if
 * nothing waits or the window is full.
 */
struct scheduler_entry *scheduler_next(struct scheduler *scheduler, bool ignores_window,
                                       uint32_t *pages);

/* Issues a whole entry at once, without queueing it. */
void scheduler_pass(struct scheduler *scheduler, struct scheduler_entry *entry);

/* Call this when each copy of each piece completes. A `delay_ns` of zero gives no sample. */
void scheduler_note_done(struct scheduler *scheduler, uint32_t pages, uint64_t delay_ns,
                         uint64_t now_ns);
