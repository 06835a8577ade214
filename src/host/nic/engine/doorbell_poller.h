/*
 * How the engine finds new work. The poller reads the next WQE of the few send queues that went
 * idle last, so a busy tenant rings no doorbell. It also reads the contexts' doorbells, a few in
 * each scan, so a scan costs the same however many QPs and tenants exist.
 *
 * Only the engine's thread calls these functions. Tenants write the stamps and doorbells, which are
 * read atomically.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define DOORBELL_POLLER_WATCHES 8
#define DOORBELL_POLLER_DOORBELLS 16384

struct job;

/*
 * A send queue that is being polled. `job` is woken when `*stamp` becomes `expected_stamp`. While
 * `*watched` is set, the tenant does not ring the doorbell.
 */
struct sq_watch {
    const _Atomic uint32_t *stamp;
    uint32_t expected_stamp;
    _Atomic uint32_t *watched;
    struct job *job;
};

/* Wakes `job` while `*rung` is not zero. */
struct polled_doorbell {
    const _Atomic uint64_t *rung;
    struct job *job;
};

struct doorbell_poller {
    /* Queues the job. Returns false if the job was queued already. */
    bool (*wake)(struct job *job);
    uint32_t watch_count, next_evicted;
    uint32_t doorbell_count, next_doorbell;
    struct sq_watch watches[DOORBELL_POLLER_WATCHES];
    struct polled_doorbell doorbells[DOORBELL_POLLER_DOORBELLS];
};

/*
 * Starts polling a send queue. The watch ends when it fires. If a newer watch evicts it, the tenant
 * is told to ring the doorbell again.
 */
void doorbell_poller_watch(struct doorbell_poller *poller, const struct sq_watch *watch);
void doorbell_poller_unwatch(struct doorbell_poller *poller, const struct job *job);

/* Returns false if there is no room. */
bool doorbell_poller_add(struct doorbell_poller *poller, const struct polled_doorbell *doorbell);
void doorbell_poller_remove(struct doorbell_poller *poller, const struct job *job);

/* Prefetches the cache lines that the next scan will read. */
void doorbell_poller_prefetch(const struct doorbell_poller *poller);

/*
 * Each function returns whether it woke a job. Both read every watch, but the first reads only a
 * few doorbells.
 */
bool doorbell_poller_scan(struct doorbell_poller *poller);
bool doorbell_poller_scan_all(struct doorbell_poller *poller);
