/* One process of a load, its threads, and the memory through which they answer to the load. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "bench/load/endpoint.h"
#include "bench/load/stats.h"

enum load_state {
    LOAD_STARTING,
    LOAD_RUNNING,
    LOAD_STOPPING,
};

/* A worker's part of the shared memory. */
struct worker_status {
    pid_t pid; /* The load's own note; zero once it is reaped. */
    atomic_bool is_ready;
    _Atomic uint32_t finished_threads; /* That have done their --count. */
    _Atomic int error;                 /* The first. */
    struct reason reason;              /* Whole once the worker has ended. */
    uint64_t cpu_ns;                   /* As it ended. */
    bool is_software;                  /* No vendor of hardware has made the device. */
    char device[IBV_SYSFS_NAME_MAX], interface[IF_NAMESIZE];
};

struct worker {
    const struct plan *plan;
    struct site site;
    enum load_role role;
    int socket;              /* To the worker at the other end; negative in a storm. */
    uint32_t index, count;   /* Among the load's workers on this host. */
    _Atomic uint32_t *state; /* A futex. */
    struct worker_status *status;
    struct load_stats *thread_stats; /* One for each thread. */

    /* Its own. */
    struct load_endpoint endpoint;
    atomic_bool is_stopping;
    int stop_fd; /* Readable from then on. */
};

/* One thread. */
struct worker_thread {
    struct worker *worker;
    uint32_t index;
    struct load_stats *stats;
    struct reason reason;
};

/* Is the whole life of a forked process. */
_Noreturn void worker_run(struct worker *worker);

static inline bool worker_thread_is_running(const struct worker_thread *thread)
{
    return !atomic_load_explicit(&thread->worker->is_stopping, memory_order_relaxed);
}

/*
 * Call after an empty poll, and then poll again. With --events it arms the CQ or sleeps on it,
 * until `deadline_ns` at the latest. Returns 0, or a negative errno with the shift's cause.
 */
int worker_thread_wait(struct worker_thread *thread, uint64_t deadline_ns);

/* With --message-rate: the time between two of the thread's posts. Otherwise zero. */
double worker_thread_period_ns(const struct worker_thread *thread, uint64_t requests_per_post);

/* What the threads do. Each returns 0, or a negative errno with the shift's cause. */
int requester_run(struct worker_thread *thread);
int responder_run(struct worker_thread *thread);
int storm_run(struct worker_thread *thread);

/* Posts the first receives. */
int responder_prepare(struct load_endpoint *endpoint, struct reason *reason);
/* After the traffic, checks what unreliable WRITEs have left. */
void responder_check_writes(const struct load_endpoint *endpoint, struct load_stats *stats);
