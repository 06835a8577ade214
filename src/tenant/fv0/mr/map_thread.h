/*
 * The thread that shares the regions which the engine reports as busy. A move can take seconds, so
 * the copier does not make it. The thread runs only while there are reports to answer.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct soft_context;

struct map_thread {
    _Atomic uint32_t next_report; /* The next of the page's `busy_regions`. */
    atomic_bool is_running;
    bool has_thread; /* One that has not been joined. */
    pthread_t thread;
};

/* Whether reports are waiting, and no thread is at them. */
bool map_thread_is_needed(const struct soft_context *context);

/* Only the copier's thread calls this, while it is at work. */
void map_thread_start(struct soft_context *context);

/* Call after the copier has stopped, and without process_lock(). */
void map_thread_stop(struct soft_context *context);
