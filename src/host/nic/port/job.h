/*
 * A job is a source of work for the engine, such as a QP or the doorbells of a context. A job that
 * has work waits in a run queue of its port until the arbiter gives the job a turn.
 *
 * Only the engine's thread calls these functions, apart from job_init().
 */
#pragma once

#include "host/nic/port/wait_queue.h"

enum job_outcome {
    JOB_WAITS,       /* Nothing to do until something calls job_wake(). */
    JOB_HAS_MORE,    /* The turn ran out. */
    JOB_MID_MESSAGE, /* The same, with a message part sent. */
};

struct run_queue;
struct rate_limiter;
struct port_tenant;

struct job {
    struct list link; /* Linked while it waits for a turn, and not during one. */
    struct port_tenant *tenant;
    enum job_outcome (*run)(struct job *job);
    struct run_queue *run_queue; /* Where it waits, or last did. */
    /* A bit for each DSCP and service level that it works for. They decide its traffic class. */
    uint64_t dscps, sls;

    /* While a maximum rate holds it back. */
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

/* Queues the job for a turn. Returns false if it was queued already. */
bool job_wake(struct job *job);
void job_cancel(struct job *job);
/* Bills a queued job for work before its turn, such as the timers that woke it. */
void job_charge_outside_turn(struct job *job, uint64_t cost_ns);
