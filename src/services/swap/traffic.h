/*
 * Pages on their way: jobs with their buffers, the scheduler, and its threads. Whoever waits polls
 * for a moment, and any thread takes anyone's completions.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "services/swap/link.h"
#include "services/swap/scheduler.h"
#include "services/swap/settings.h"

/* A job's pages lie within one extent. */
#define EXTENT_PAGES 16
#define EXTENT_BYTES (EXTENT_PAGES * SWAP_PAGE_BYTES)
#define REQUEST_JOBS 128
#define PREFETCH_JOBS 64
#define JOBS (REQUEST_JOBS + PREFETCH_JOBS)
/* On one link: a job each, two windows of single pages, and messages. */
#define MOST_PASSAGES 1024

struct swap_job {
    struct ticket ticket;
    uint8_t *buffer;      /* For the whole extent's ciphertext. */
    struct grant *grants; /* The chunk's, by link. */
    uint64_t first_page;
    uint32_t links, failed; /* A bit for each. */
    uint32_t passages;      /* Under way. */
    uint64_t started_ns;
    atomic_bool is_unwatched; /* Nobody polls for it. */
    bool has_sleeper;
    _Atomic uint32_t is_pending;
};

struct pump {
    struct store *store;
    pthread_t thread;
    int core; /* To which it is pinned, or negative. */
};

struct traffic {
    struct ibv_pd *pd; /* NULL without a device. */
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    struct registered buffers;
    struct swap_job jobs[JOBS];
    _Atomic uint32_t unwatched;

    struct scheduler scheduler;
    struct tuner tuner;
    /* Since the last check. */
    uint64_t checked_ns, requests, pages, latency_ns, backlog;
    struct swap_load load; /* Before it. */

    struct pump pumps[SWAP_THREADS];
    uint32_t pump_count;
    pthread_cond_t retuned;
    int wake_fd; /* The first pump's. */
    atomic_bool is_stopping;
};

void traffic_init(struct traffic *traffic, const struct export_settings *settings);

/* Makes the buffers, on that device or on none. Returns 0, or a negative errno for a second one. */
int traffic_use_device(struct store *store, struct ibv_context *device, struct reason *reason);
int traffic_start_pumps(struct store *store, struct reason *reason);
void traffic_destroy(struct traffic *traffic);

/* Without the lock. Returns whether it took any completions. */
bool traffic_harvest(struct store *store);

/* Without the lock. Returns when the job is done. */
void traffic_await(struct store *store, struct swap_job *job);

/* Without the lock. Sees that the first pump will take what nobody polls for. */
void traffic_hand_over(struct store *store);

/* The rest are under the lock. */

/* Moves `count` pages to each of `links`, or from the one. It uses those until released. */
void traffic_start(struct store *store, struct swap_job *job, enum swap_kind kind,
                   uint64_t first_page, uint32_t count, uint32_t links);

/* A prefetch does this itself as it ends. */
void traffic_release(struct store *store, struct swap_job *job);

/* After a change to the tuner. */
void traffic_note_tuning(struct store *store);

/* Posts whatever the scheduler lets go. */
void traffic_dispatch(struct store *store);
