/*
 * The engine is the one thread that executes the work of every software device. Only the engine
 * changes queue state, so the data path takes no locks. The engine never allocates, and never waits
 * for a tenant or for another thread. Other threads build and free objects themselves, and use
 * engine_call() to link and unlink the objects.
 *
 * This module has the thread's own state. verbs/directory.h has the devices that the thread serves,
 * and nic.c has the thread's main loop.
 */
#pragma once

#include <pthread.h>

#include "abi/counters.h"
#include "base/log.h"
#include "host/nic/engine/cores.h"
#include "host/nic/engine/idling.h"
#include "host/nic/engine/timer.h"
#include "host/nic/engine/turn.h"

/* The most that one kernel copy moves. */
#define ENGINE_SCRATCH_BYTES (256 * KIB)

struct job;
struct staging;

struct engine {
    uint64_t now_ns; /* Read once for each turn. */
    struct turn turn;
    struct staging *unpublished_staging; /* Has copies that its tenant has not been told of. */
    struct job *last_woken_job; /* The last to be queued. It is good only while timers fire. */
    uint64_t work_per_ns;       /* Calibrated. */
    uint64_t epoch;             /* Changes with each call, bind and invalidation. Never zero. */
    struct heap timers;
    struct heap
        deferrable_timers; /* These may fire a wake-up late, so the engine never spins for one. */
    struct engine_call *_Atomic calls;
    bool stopping;
    struct engine_counters counters;

    bool is_busy; /* The last step gave a turn. */

    uint64_t next_poll_ns, last_rx_ns;
    struct timer network_timer;

    struct engine_page *page;
    int page_fd;
    int epoll_fd; /* What it sleeps on: `wake_fd`, an eventfd for each context, and the links. */
    int wake_fd;
    struct cores cores;
    struct idling idling;
    struct timer contention_timer;
    pthread_t thread;
    bool has_thread;

    struct doorbell_poller poller;
    /* Holds bytes between a kernel copy out of one tenant and a kernel copy into another. */
    uint8_t scratch[ENGINE_SCRATCH_BYTES + CACHE_LINE];
};

/* `wake` queues a job whose doorbell has rung. Returns 0 or a negative errno. */
int engine_create(struct engine **created, bool (*wake)(struct job *job));

/*
 * Starts the thread, which calls `run`. Returns 0 or a negative errno. Until the thread has
 * started, engine_call() runs its function on the calling thread.
 */
int engine_start(struct engine *engine, int engine_cpu, void *(*run)(void *argument),
                 void *argument);

/* Sets `stopping` and waits for the thread to end. Does nothing if the thread was never started. */
void engine_stop(struct engine *engine);

/* The thread must have ended. Takes NULL. */
void engine_destroy(struct engine *engine);

/* Runs `function` on the engine's thread, between turns, and waits for it. */
void engine_call(struct engine *engine, void (*function)(void *argument), void *argument);

/* Returns once the engine can no longer hold a pointer that it looked up before this call. */
void engine_sync(struct engine *engine);

/* Makes an eventfd that ends the engine's sleep. Returns it or a negative errno. */
int engine_open_waker(struct engine *engine);
void engine_close_waker(struct engine *engine, int fd);

/* Makes a readable socket end the engine's sleep. Returns 0, or a negative errno with the cause. */
int engine_watch_socket(struct engine *engine, int fd, struct reason *reason);

/* Only the engine's thread calls the functions below, which are the parts of its main loop. */

/* Reads the clock into `now_ns`, and returns the time that has passed since the previous read. */
uint64_t engine_advance_clock(struct engine *engine);

/* Runs the functions that other threads have passed to engine_call(). */
void engine_run_calls(struct engine *engine);

/* Records that packets have just arrived, which leaves the engine less of the machine's cores. */
void engine_note_packets(struct engine *engine);

/* Spins once or sleeps, because no work is ready. Returns no later than `deadline_ns`. */
void engine_idle(struct engine *engine, uint64_t deadline_ns);
