/*
 * The thread that runs the epochs of every port's governor. An epoch reads a page for each gate, so
 * epochs on the engine's thread would take time from the software devices' tenants.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "host/nic/engine/timer.h"

struct governor_thread {
    /*
     * Protects the members below, and every gated port, gated tenant and governed gate. The thread
     * holds the lock while an epoch runs.
     */
    pthread_mutex_t lock;
    pthread_cond_t has_earlier_epoch;
    struct heap epochs; /* A timer for each port that has an epoch to run. */
    bool is_running;
    pthread_t id;
};

void governor_thread_init(struct governor_thread *thread);

/* Returns 0 or a negative errno. */
int governor_thread_start(struct governor_thread *thread);

/* Waits for the thread to end. Does nothing if the thread was never started. */
void governor_thread_stop(struct governor_thread *thread);

/* Has `epoch` fire at `due_ns`, or not at all if that is NEVER. The caller holds the lock. */
void governor_thread_schedule(struct governor_thread *thread, struct timer *epoch, uint64_t due_ns);
