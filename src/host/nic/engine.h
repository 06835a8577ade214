/*
 * The engine: one thread that does every software device's work. It alone touches queue state, so
 * the data path has no locks. It never allocates, and never waits for a tenant or another thread.
 * Other threads build and free objects themselves, and borrow the engine only to link and unlink.
 */
#pragma once

#include <pthread.h>

#include "abi/pages.h"
#include "base/log.h"
#include "host/nic/cores.h"
#include "host/nic/doorbell_poller.h"
#include "host/nic/idling.h"
#include "host/nic/multicast.h"
#include "host/nic/overlay.h"
#include "host/nic/port.h"
#include "host/nic/timer.h"

#define QP_BUCKETS 65536
/* The most that one kernel copy moves. */
#define ENGINE_SCRATCH_BYTES (256 * KIB)

struct engine {
    uint64_t now_ns; /* Read once for each turn. */
    struct turn turn;
    struct staging *unpublished; /* Has copies that its tenant has not been told of. */
    struct job *woken;           /* The last to be queued. It is good only while timers fire. */
    uint64_t work_per_ns;        /* Calibrated. */
    uint64_t epoch;              /* Changes with each call, bind and invalidation. Never zero. */
    struct heap timers;
    struct heap
        deferrable_timers; /* These may fire a wake-up late, so the engine never spins for one. */
    struct engine_call *_Atomic calls;
    bool stopping;
    struct engine_counters counters;

    struct port ports[LIMIT_DEVICES];
    uint32_t port_count;
    bool is_busy; /* The last step gave a turn. */

    struct link *links[LIMIT_DEVICES];
    uint32_t link_count;
    uint64_t next_poll_ns, heard_ns;
    struct timer network_review;

    struct engine_page *page;
    int page_fd;
    int epoll_fd; /* What it sleeps on: `wake_fd`, an eventfd for each context, and the links. */
    int wake_fd;
    struct cores cores;
    struct idling idling;
    struct timer contest_review;
    pthread_t thread;
    bool has_thread;

    struct doorbell_poller poller;
    struct multicast_table groups;
    struct overlay overlay;
    struct qp *qps[QP_BUCKETS]; /* Chains by number. Numbers are unique across devices. */
    /* Holds bytes between a kernel copy out of one tenant and a kernel copy into another. */
    uint8_t scratch[ENGINE_SCRATCH_BYTES + CACHE_LINE];
};

/* Makes an engine with one port for each device. `allowed` must outlive it. NULL with a reason. */
struct engine *engine_create(const struct device_description *devices, uint32_t device_count,
                             const struct peer_list *allowed, struct reason *reason);

/* Gives it its thread. Returns 0 or a negative errno. Until then, the caller's stands for it. */
int engine_start(struct engine *engine, int engine_cpu);

/* Takes in packets, fires timers and gives a turn. Returns whether there was anything to do. */
bool engine_step(struct engine *engine);

/* Every context must be closed. */
void engine_destroy(struct engine *engine);

/* Runs `function` on the engine's thread, between turns, and waits for it. */
void engine_call(struct engine *engine, void (*function)(void *argument), void *argument);

/* Returns once the engine can no longer hold a pointer that it looked up before this call. */
void engine_sync(struct engine *engine);

/* Makes an eventfd that ends the engine's sleep. Returns it or a negative errno. */
int engine_open_waker(struct engine *engine);
void engine_close_waker(struct engine *engine, int fd);
