/*
 * A worker is one process of a load. Its main thread sets up the endpoint, starts the threads that
 * post and poll, and waits for the order to stop. The parent gives orders through the atomic
 * `state`, and reads the worker's status and stats from shared memory.
 */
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

/* What a worker reports to the parent, in shared memory. */
struct worker_status {
    pid_t pid; /* Only the parent uses this. It is zero once the worker is reaped. */
    atomic_bool is_ready;
    _Atomic uint32_t finished_threads; /* The threads that have completed their --count. */
    _Atomic int error;                 /* The first error of any thread. */
    struct reason reason; /* The cause of `error`. Read it only after the worker has exited. */
    uint64_t cpu_ns;      /* The worker's total CPU time, set as it exits. */
    bool is_software;     /* The device is implemented in software. */
    char device[IBV_SYSFS_NAME_MAX], interface[IF_NAMESIZE];
};

struct worker {
    const struct plan *plan;
    struct adapter_spec site;
    enum load_role role;
    int socket;              /* To the worker at the other end; negative in a storm. */
    uint32_t index, count;   /* Among the load's workers on this host. */
    _Atomic uint32_t *state; /* An enum load_state, and a futex. The parent writes it. */
    struct worker_status *status;
    struct load_stats *thread_stats; /* One for each thread. */

    /* The rest is private to the worker's process. */
    struct load_endpoint endpoint;
    atomic_bool is_stopping;
    int stop_fd; /* An eventfd that becomes readable when `is_stopping` is set. */
};

/* The state of one thread that posts and polls. */
struct worker_thread {
    struct worker *worker;
    uint32_t index;
    struct load_stats *stats;
    struct reason reason;
};

/* The main function of a forked worker. */
_Noreturn void worker_run(struct worker *worker);

static inline bool worker_thread_is_running(const struct worker_thread *thread)
{
    return !atomic_load_explicit(&thread->worker->is_stopping, memory_order_relaxed);
}

/*
 * Call after an empty poll, and then poll again. With --events it arms the CQ, or sleeps on the
 * armed CQ until `deadline_ns` at the latest. A storm sleeps until the deadline, and any other
 * thread returns at once. Returns 0, or a negative errno with the cause in `thread->reason`.
 */
int worker_thread_wait(struct worker_thread *thread, uint64_t deadline_ns);

/* With --message-rate: the time between two of the thread's posts. Otherwise zero. */
double worker_thread_period_ns(const struct worker_thread *thread, uint64_t requests_per_post);

/*
 * The threads' main loops. Each returns 0, or a negative errno with the cause in `thread->reason`.
 */
int requester_run(struct worker_thread *thread);
int responder_run(struct worker_thread *thread);
int storm_run(struct worker_thread *thread);

/* Posts the first receives. */
int responder_prepare(struct load_endpoint *endpoint, struct reason *reason);
/* With --verify on UC: checks the bytes that WRITEs have left, once the traffic has ended. */
void responder_check_writes(const struct load_endpoint *endpoint, struct load_stats *stats);
