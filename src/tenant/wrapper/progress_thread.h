/*
 * The progress thread of a gated context. A window drains faster than a thread wakes, so the
 * program's own posts and polls normally drive the gate. The progress thread drives the gate when
 * the program stops calling while requests are held. It also delivers completions to a program that
 * waits for an event, and rejoins a restarted daemon.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct gated_context;

struct progress_thread {
    /* Under the context's lock. */
    uint32_t calls; /* The program's posts and polls. */
    bool has_held;  /* A call has left requests held since the thread last looked. */
    bool is_parked; /* The thread sleeps with no timer, since nothing was held. */

    int wake_fd;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_stopping;
};

/* Returns 0 or a negative errno. */
int progress_thread_start(struct gated_context *context);
void progress_thread_stop(struct progress_thread *progress);
void progress_thread_disown(struct progress_thread *progress);
void progress_thread_wake(struct progress_thread *progress);
