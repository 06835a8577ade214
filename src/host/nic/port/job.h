/*
 * A job is a source of work for the engine, such as a QP or the doorbells of a context. A job that
 * has work waits in a run queue of its port until the arbiter gives the job a turn.
 *
 * Only the engine's thread calls these functions, apart from job_init().
 */
#pragma once

#include "host/nic/port/wait_queue.h"

enum job_outcome {
    JOB_SLEEPS,      /* The job has nothing to do until something calls job_wake(). */
    JOB_HAS_MORE,    /* The turn ran out. */
    JOB_MID_MESSAGE, /* The turn ran out in the middle of a message. */
};

struct run_queue;
struct rate_limiter;
struct port_tenant;

struct job {
    /* In a run queue while the job waits for a turn, and unlinked during the turn. */
    struct list link;
    struct port_tenant *tenant;
    enum job_outcome (*run)(struct job *job);
    struct run_queue *run_queue; /* The run queue in which the job waits, or last waited. */
    /*
     * A bit for each DSCP and service level that the job's traffic uses. These decide the job's
     * traffic class.
     */
    uint64_t dscps, sls;

    /* When the job joined the tail of a run queue. Zero if it was moved to the head since. */
    uint64_t queued_ns;

    /* Set while the job waits for a rate limiter. `limiter` is NULL otherwise. */
    struct rate_limiter *limiter;
    struct wait_queue *wait_queue;
    struct waiter waiter;
};

static inline void job_init(struct job *job, struct port_tenant *tenant,
                            enum job_outcome (*run)(struct job *job))
{
    *job = (struct job){.tenant = tenant, .run = run, .dscps = 1, .sls = 1};
    list_init(&job->link);
    waiter_init(&job->waiter, job);
}

/* Queues the job for a turn. Returns false if the job was queued already. */
bool job_wake(struct job *job);

/*
 * Queues a job whose turn was cut short. Unless the port's isolation is `engine`, the job continues
 * before all other jobs, because it has already waited for this turn.
 */
void job_resume(struct job *job);

/* Takes the job out of its run queue and out of any rate limiter's queue. */
void job_cancel(struct job *job);

/* Charges a queued job for time spent before its turn, such as in the timer that woke the job. */
void job_charge_outside_turn(struct job *job, uint64_t cost_ns);
