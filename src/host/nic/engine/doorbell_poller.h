/*
 * How the engine finds new work. A scan has three parts, and its cost has a bound that does not
 * depend on how many QPs and tenants exist:
 *
 *   - It reads the next WQE of the send queues that went idle last, which are *watched*. A
 *     tenant rings no doorbell for a watched queue.
 *   - It reads the doorbells of the *active* contexts, which have rung recently or have lost a
 *     watch.
 *   - It reads a few doorbells of the other contexts, in rotation.
 *
 * Only the engine's thread calls these functions. Tenants write the stamps and doorbells, which are
 * read atomically.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define DOORBELL_POLLER_WATCHES 64
#define DOORBELL_POLLER_DOORBELLS 16384

struct job;

/* A context's doorbell, which wakes `job` while `*rung` is not zero. */
struct polled_doorbell {
    const _Atomic uint64_t *rung;
    struct job *job;
    /* The poller sets these. */
    uint32_t slot;
    uint32_t watch_count;
    uint32_t active_scan; /* The scan in which the context last counted as active. */
};

/*
 * A send queue that is being polled. `job` is woken when `*stamp` becomes `expected_stamp`. While
 * `*watched` is set, the tenant does not ring `doorbell`.
 */
struct sq_watch {
    const _Atomic uint32_t *stamp;
    uint32_t expected_stamp;
    _Atomic uint32_t *watched;
    struct job *job;
    struct polled_doorbell *doorbell;
    const void *account; /* An account that has half of the watches evicts only its own. */
    uint32_t start_scan; /* The poller sets this. */
};

/* `rung` is a copy, so that a scan does not read the context. */
struct doorbell_slot {
    const _Atomic uint64_t *rung;
    struct polled_doorbell *doorbell;
};

struct doorbell_poller {
    /* Queues the job. Returns false if the job was queued already. */
    bool (*wake)(struct job *job);
    uint32_t watch_count, next_evicted;
    /* The first `active_count` slots have the active contexts. */
    uint32_t doorbell_count, active_count;
    uint32_t next_active, next_inactive; /* The slots that the next scan reads first. */
    uint32_t scans;
    struct sq_watch watches[DOORBELL_POLLER_WATCHES];
    struct doorbell_slot slots[DOORBELL_POLLER_DOORBELLS];
};

/*
 * Starts polling a send queue. The watch ends when it fires. If a newer watch evicts it, the tenant
 * is told to ring the doorbell again.
 */
void doorbell_poller_watch(struct doorbell_poller *poller, const struct sq_watch *watch);
void doorbell_poller_unwatch(struct doorbell_poller *poller, const struct job *job);

/* Returns false if there is no room. */
bool doorbell_poller_add(struct doorbell_poller *poller, struct polled_doorbell *doorbell);
/* The context must have no watch. */
void doorbell_poller_remove(struct doorbell_poller *poller, struct polled_doorbell *doorbell);

/* Prefetches the cache lines that the next scan will read. */
void doorbell_poller_prefetch(const struct doorbell_poller *poller);

/* Makes one scan. Returns whether it woke a job. */
bool doorbell_poller_scan(struct doorbell_poller *poller);

/* Scans until it has woken a job or has read every doorbell. Returns whether it woke a job. */
bool doorbell_poller_scan_all(struct doorbell_poller *poller);
