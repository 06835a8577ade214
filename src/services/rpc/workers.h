/*
 * The worker threads that run handlers, and the queues through which any thread passes answers and
 * tasks to the owner's loop. `lock` protects the three lists and `is_stopping`. `has_posts` lets
 * the loop skip the lock. Only the owner calls the functions, except where a comment says
 * otherwise.
 */
#pragma once

#include <pthread.h>

#include "services/datagram/endpoint.h"
#include "services/rpc/server.h"

struct workers {
    struct endpoint *endpoint;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct list waiting;        /* Requests that wait for a worker. */
    struct list answers, tasks; /* For the loop. */
    atomic_bool has_posts;
    bool is_stopping;
    uint32_t count;
    pthread_t *threads;
};

void workers_init(struct workers *workers, struct endpoint *endpoint);

/* Starts threads until `count` are running. Returns 0 or -EAGAIN. */
int workers_start(struct workers *workers, uint32_t count);

/* Waits for the handlers that have begun. Requests that are still waiting never run. */
void workers_stop(struct workers *workers);
void workers_destroy(struct workers *workers);

void workers_run(struct workers *workers, struct fv_rpc_request *request);

/* Any thread may call these. The second returns 0 or -ENOMEM. */
void workers_post_answer(struct workers *workers, struct fv_rpc_request *request);
int workers_post_task(struct workers *workers, void (*run)(void *context), void *context);

/* Sends the posted answers and runs the posted tasks. Returns whether there were any. */
bool workers_take_posts(struct workers *workers);
