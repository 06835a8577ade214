/*
 * Fair queues of jobs that wait for something other than the engine, such as a congestion window or
 * a rate limit.
 *
 * Only the engine's thread calls these functions.
 */
#pragma once

#include "sched/fair.h"

struct job;

/* A job's entry in a wait queue. */
struct waiter {
    struct list link;
    struct job *job;
    uint32_t cost_bytes; /* The size on the wire of the packet that the job waits to send. */
};

/* A leaf of the fair queue: one tenant's waiters, which are served round-robin. */
struct wait_queue {
    struct fair_node node;
    struct list waiters;
};

void waiter_init(struct waiter *waiter, struct job *job);
void wait_queue_init(struct wait_queue *wait_queue, struct fair_node *parent);

/* Adding a waiter that is queued, or removing a waiter that is not, does nothing. */
void wait_queue_add(struct wait_queue *wait_queue, struct waiter *waiter);
void wait_queue_remove(struct wait_queue *wait_queue, struct waiter *waiter);

/* Charges the queue. If `waiter` is not NULL and is queued, the waiter moves to the tail. */
void wait_queue_charge(struct wait_queue *wait_queue, struct waiter *waiter, uint64_t cost_bytes);

/* Returns the waiter that is served next, or NULL. */
struct waiter *wait_queue_first(struct fair_node *root);
