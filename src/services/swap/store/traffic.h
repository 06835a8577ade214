/*
 * Moves pages. A job is one read or write of a run of pages, through a registered buffer of its
 * own. This module passes jobs through the scheduler, posts their pieces on links, and reaps the
 * completions.
 *
 * All links share one CQ, and any thread reaps any job's completions. A thread that waits for a job
 * polls for a moment, and then sleeps on a futex and leaves the polling to the threads of poller.c.
 * The store's lock protects everything but the atomic fields.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "services/swap/config/settings.h"
#include "services/swap/scheduler/scheduler.h"
#include "services/swap/scheduler/tuner.h"
#include "services/swap/store/link.h"
#include "services/swap/store/state.h"

#define PREFETCH_JOBS 64
#define JOBS (REQUEST_JOBS + PREFETCH_JOBS)
/* A link's send queue has room for a request per job, two windows of single pages, and messages. */
#define LINK_QUEUE_DEPTH 1024

struct swap_job {
    struct scheduler_entry entry;
    uint8_t *buffer;      /* Holds the ciphertext of a whole extent. */
    struct grant *grants; /* The chunk's grants, indexed by link. */
    uint64_t first_page;
    uint32_t links, failed; /* Bit masks: the links that the job uses, and those that failed. */
    uint32_t ios_in_flight; /* READs and WRITEs in flight. */
    uint64_t started_ns;
    atomic_bool is_unpolled; /* The job's own thread is not polling for it. */
    bool has_sleeper;
    _Atomic uint32_t is_pending; /* The futex word. */
};

struct swap_poller {
    struct store *store;
    pthread_t thread;
    int core; /* The core that the thread is pinned to, or negative. */
};

struct traffic {
    struct ibv_pd *pd; /* NULL without a device. */
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct registered buffers;
    struct swap_job jobs[JOBS];
    _Atomic uint32_t unpolled; /* The number of pending jobs with `is_unpolled`. */

    struct scheduler scheduler;
    struct tuner tuner;
    /* The time of the tuner's last check, and sums since then. */
    uint64_t checked_ns, requests, pages, latency_ns, backlog;
    struct swap_load load; /* The load at that check. */

    struct swap_poller pollers[SWAP_THREADS];
    uint32_t poller_count;
    pthread_cond_t retuned;
    int wake_fd; /* An eventfd that wakes the first poller. */
    atomic_bool is_stopping;
};

void traffic_init(struct traffic *traffic, const struct export_settings *settings);

/*
 * Creates the CQ and the buffers on `device`, which may be NULL. Later calls must name the same
 * device. Returns 0 or a negative errno.
 */
int traffic_use_device(struct store *store, struct ibv_context *device, struct reason *reason);
int traffic_start_pollers(struct store *store, struct reason *reason);
void traffic_destroy(struct traffic *traffic);

/* Polls the CQ once, and returns whether it reaped any completion. Call it without the lock. */
bool traffic_reap(struct store *store);

/* Returns when the job is done. Call it without the lock. */
void traffic_await(struct store *store, struct swap_job *job);

/*
 * Arms and drains the CQ, so that the next completion wakes the first poller. Call it without the
 * lock.
 */
void traffic_arm_cq(struct store *store);

/* The caller of the remaining functions holds the lock. */

/*
 * Starts a job that writes `count` pages to each of `links`, or reads them from the one link. The
 * job is a user of those links until traffic_release().
 */
void traffic_start(struct store *store, struct swap_job *job, enum swap_kind kind,
                   uint64_t first_page, uint32_t count, uint32_t links);

/* Ends the job's use of its links. A prefetch releases itself when it completes. */
void traffic_release(struct store *store, struct swap_job *job);

/* Wakes the pollers after the tuner has changed. */
void traffic_note_tuning(struct store *store);

/* Posts every piece that the scheduler allows. */
void traffic_dispatch(struct store *store);
