/*
 * Whose pages go next. A device sends in order, so few pages may be in it, and the rest wait here
 * in the fair queue: latency-critical applications, then each by weight, then its loads and stores.
 * No I/O and no clock.
 */
#pragma once

#include "sched/fair.h"
#include "services/swap/tuning.h"

enum swap_kind {
    KIND_DEMAND,
    KIND_STORE,
    KIND_PREFETCH,
    KINDS,
};

struct application {
    struct standing standing;
    struct fair_node node, loads, stores;
    struct list queues[KINDS];
    uint64_t pages[KINDS], prefetch_hits;
    uint64_t next_page; /* Of a run of sequential faults, and how long that is. */
    uint32_t streak;
};

/* Pages that are to go, in pieces. */
struct ticket {
    struct list link;
    struct application *application;
    enum swap_kind kind;
    uint32_t pages, copies;
    uint32_t issued; /* Of the pages. */
};

struct scheduler {
    struct fair_node root, critical, ordinary;
    uint32_t backlog;                 /* Tickets. */
    uint32_t window_pages, in_flight; /* Each copy counts. */
    uint64_t critical_until_ns;
    /* Of the pieces' times in the device. */
    uint64_t shortest_ns, sum_ns;
    uint32_t samples;
};

void scheduler_init(struct scheduler *scheduler);
void scheduler_add(struct scheduler *scheduler, struct application *application);

/* It may have tickets waiting. */
void scheduler_set_standing(struct scheduler *scheduler, struct application *application,
                            const struct standing *standing);

void scheduler_enqueue(struct scheduler *scheduler, struct ticket *ticket, uint64_t now_ns);

/* Makes a prefetch that waits a demand load. Harmless on any other ticket. */
void scheduler_promote(struct ticket *ticket);

/* The next piece: `*pages` more of a ticket, which now count as issued. NULL if none may go. */
struct ticket *scheduler_next(struct scheduler *scheduler, bool ignores_window, uint32_t *pages);

/* Counts all of a ticket as issued, with no queue. */
void scheduler_pass(struct scheduler *scheduler, struct ticket *ticket);

/* For each copy of each piece. A `delay_ns` of zero tells nothing. */
void scheduler_note_done(struct scheduler *scheduler, uint32_t pages, uint64_t delay_ns,
                         uint64_t now_ns);
