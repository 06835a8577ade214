/*
 * How the engine finds new work. It watches the next WQE of the few QPs that last went idle, which
 * costs a busy tenant no doorbell, and it looks at the contexts' doorbells a few at a time, so that
 * a scan costs the same however many QPs and tenants there are.
 */
#pragma once

#include <stdatomic.h>

#include "host/nic/turn.h"

#define LOOKOUT_WATCHES 8
#define LOOKOUT_BELLS 16384

/* Wakes `job` when `*stamp` becomes `awaited`. `*watched` tells the tenant that it need not ring.
 */
struct watch {
    const _Atomic uint32_t *stamp;
    uint32_t awaited;
    _Atomic uint32_t *watched;
    struct job *job;
};

/* Wakes `job` while `*rung` is not zero. */
struct bell {
    const _Atomic uint64_t *rung;
    struct job *job;
};

struct lookout {
    uint32_t watch_count, next_evicted;
    uint32_t bell_count, next_bell;
    struct watch watches[LOOKOUT_WATCHES];
    struct bell bells[LOOKOUT_BELLS];
};

/* A watch ends when it fires. One that is pushed out hands over to the doorbell. */
void lookout_watch(struct lookout *lookout, const struct watch *watch);
void lookout_unwatch(struct lookout *lookout, const struct job *job);

/* Returns false if there is no room. */
bool lookout_add_bell(struct lookout *lookout, const struct bell *bell);
void lookout_remove_bell(struct lookout *lookout, const struct job *job);

/* Asks for the lines that the next scan will read. */
void lookout_prefetch(const struct lookout *lookout);

/* Each returns whether it woke a job. */
bool lookout_scan(struct lookout *lookout);
bool lookout_scan_all(struct lookout *lookout);
