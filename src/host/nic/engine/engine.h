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

/* The most bytes that one kernel copy moves. */
#define ENGINE_SCRATCH_BYTES (256 * KIB)

struct staging;

struct engine {
    /* The cached clock. It is read again after each turn, and does not advance within a turn. */
    uint64_t now_ns;
    struct turn turn; /* The turn that is running, or the last turn. */
    /* The one context that has bounce requests which are not yet published, or NULL. */
    struct staging *unpublished_staging;
    /* The job that job_wake() queued last. Valid only while timers fire. */
    struct job *last_woken_job;
    uint64_t work_per_ns; /* The bytes that memcpy() moves in a nanosecond, measured at start. */
    /*
     * Changes whenever an engine_call() runs or a memory window is unbound. Cached MR translations
     * and cached peer QPs are valid for one epoch. Never zero.
     */
    uint64_t epoch;
    struct heap timers; /* The engine wakes early and spins, so that these fire on time. */
    /* These may fire late by the latency of a wake-up, so the engine never spins for them. */
    struct heap deferrable_timers;
    /* A lock-free stack of pending calls, to which any thread may push. */
    struct engine_call *_Atomic calls;
    bool stopping;
    struct engine_counters counters;

    bool is_busy; /* The last pass of the main loop gave a turn. */

    uint64_t next_poll_ns;      /* When a busy engine may next poll the links. */
    uint64_t last_rx_ns;        /* When a packet last arrived. */
    struct timer network_timer; /* Clears `cores.is_networked` once packets stop. */

    struct engine_page *page; /* Shared with every tenant, read-only. */
    int page_fd;
    /* The engine sleeps on this: `wake_fd`, an eventfd for each context, and the links' sockets. */
    int epoll_fd;
    int wake_fd; /* An eventfd with which engine_call() wakes the engine. */
    struct cores cores;
    struct idling idling;
    /*
     * If not zero, every port models a slow NIC. The engine then never spins, and sleeps for at
     * least this long unless a tenant wakes it.
     */
    uint64_t slack_ns;
    _Atomic uint64_t latency_target_ns; /* The daemon's setting, or zero. Any thread may set it. */
    struct timer contention_timer;      /* Clears `cores.is_contended` once the core is free. */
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

/*
 * Runs `function` on the engine's thread, between turns, and waits until it has returned. The
 * engine's own thread must not call this.
 */
void engine_call(struct engine *engine, void (*function)(void *argument), void *argument);

/* The engine's time that all of the calling thread's calls have taken so far. */
uint64_t engine_called_ns(void);

/* Returns once the engine can no longer hold a pointer that it looked up before this call. */
void engine_sync(struct engine *engine);

/* Creates an eventfd that wakes the engine. Returns the descriptor or a negative errno. */
int engine_open_waker(struct engine *engine);
void engine_close_waker(struct engine *engine, int fd);

/* Makes a readable socket wake the engine. Returns 0, or a negative errno with the cause. */
int engine_watch_socket(struct engine *engine, int fd, struct reason *reason);

/* Only the engine's thread calls the functions below, which are the parts of its main loop. */

/* Reads the clock into `now_ns`, and returns the time that has passed since the previous read. */
uint64_t engine_advance_clock(struct engine *engine);

/* Runs the functions that other threads have passed to engine_call(). */
void engine_run_calls(struct engine *engine);

/* Records that packets have just arrived. Network traffic takes CPU time, which affects cores.h. */
void engine_note_packets(struct engine *engine);

/* Spins once or sleeps, because no work is ready. Returns no later than `deadline_ns`. */
void engine_idle(struct engine *engine, uint64_t deadline_ns);
