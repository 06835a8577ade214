/*
 * The tenant's half of the staged path: it copies between its own memory and the bounce buffer when
 * the engine asks. A thread that is polling anyway does it; otherwise the context's own thread,
 * which sleeps until the engine wakes it. That thread also notices when the daemon dies.
 */
#pragma once

#include <pthread.h>

#include "base/spinlock.h"

struct soft_context;

struct copier {
    _Atomic uint32_t done; /* The next ticket. */
    struct spinlock lock;  /* Held while copying. */
    int fd;                /* What the thread sleeps on. */
    pthread_t thread;
    bool has_thread;
    atomic_bool is_stopping;
};

/* Hold process_lock(). Returns 0 or a negative errno. */
int context_thread_start(struct soft_context *context);

/* Do not hold process_lock(), which the thread may need. */
void context_thread_stop(struct soft_context *context);
void copier_disown(struct copier *copier);

/* Makes the copies that are waiting, unless another thread is at it. */
void staging_try_serve(struct soft_context *context);

/* Returns when every copy that has been asked for so far is done. */
void staging_drain(struct soft_context *context);
