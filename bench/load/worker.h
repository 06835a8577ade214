/* One process of a load, its threads, and the memory through which they answer to the load. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "bench/load/endpoint.h"
#include "bench/load/stats.h"

enum phase {
    PHASE_STARTING,
    PHASE_RUNNING,
    PHASE_STOPPING,
};

/* A worker's part of the shared memory. */
struct post {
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
    enum station_role role;
    int socket;              /* To the worker at the other end; negative in a storm. */
    uint32_t index, count;   /* Among the load's workers on this host. */
    _Atomic uint32_t *phase; /* A futex. */
    struct post *post;
    struct tally *tallies; /* One for each thread. */

    /* Its own. */
    struct station station;
    atomic_bool is_stopping;
    int stop_fd; /* Readable from then on. */
};

/* One thread. */
struct shift {
    struct worker *worker;
    uint32_t index;
    struct tally *tally;
    struct reason reason;
};

/* Is the whole life of a forked process. */
_Noreturn void worker_run(struct worker *worker);

static inline bool shift_goes_on(const struct shift *shift)
{
    return !atomic_load_explicit(&shift->worker->is_stopping, memory_order_relaxed);
}

/*
 * Call after an empty poll, and then poll again. With --events it arms the CQ or sleeps on it,
 * until `deadline_ns` at the latest. Returns 0, or a negative errno with the shift's cause.
 */
int shift_rest(struct shift *shift, uint64_t deadline_ns);

/* With --message-rate: the time between two of the thread's posts. Otherwise zero. */
double shift_period_ns(const struct shift *shift, uint64_t requests_per_post);

/* What the threads do. Each returns 0, or a negative errno with the shift's cause. */
int requester_run(struct shift *shift);
int responder_run(struct shift *shift);
int storm_run(struct shift *shift);

/* Posts the first receives. */
int responder_prepare(struct station *station, struct reason *reason);
/* After the traffic, checks what unreliable WRITEs have left. */
void responder_check_writes(const struct station *station, struct tally *tally);
