/*
 * A gated context's thread. A window drains faster than a thread wakes, so the program's own posts
 * and polls drive the gate. The attendant takes over when the program stops calling while work is
 * held, passes on completions to one that waits for an event, and outlives a restart of the daemon.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct gated_context;

struct attendant {
    /* Under the context's lock. */
    uint32_t calls; /* The program's. */
    bool has_held;  /* One of those calls has left work held, since we last looked. */
    bool is_parked; /* It is sleeping with no timer, since nothing was held. */

    int wake_fd;
    pthread_t thread;
    bool has_thread;
    atomic_bool is_stopping;
};

/* Returns 0 or a negative errno. */
int attendant_start(struct gated_context *context);
void attendant_stop(struct attendant *attendant);
void attendant_disown(struct attendant *attendant);
void attendant_wake(struct attendant *attendant);
