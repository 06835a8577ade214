/* Threads that run handlers, and the mailbox through which any thread reaches the owner's loop. */
#pragma once

#include <pthread.h>

#include "services/datagram/endpoint.h"
#include "services/rpc/server.h"

struct workers {
    struct endpoint *endpoint;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct list waiting;        /* Requests, for the threads. */
    struct list answers, tasks; /* For the loop. */
    atomic_bool has_mail;
    bool is_stopping;
    uint32_t count;
    pthread_t *threads;
};

void workers_init(struct workers *workers, struct endpoint *endpoint);

/* Sees that so many run. Returns 0 or -EAGAIN. */
int workers_start(struct workers *workers, uint32_t count);

/* Waits for the handlers that have begun. The others never run. */
void workers_stop(struct workers *workers);
void workers_destroy(struct workers *workers);

void workers_run(struct workers *workers, struct fv_rpc_request *request);

/* From any thread. The second returns 0 or -ENOMEM. */
void workers_mail_answer(struct workers *workers, struct fv_rpc_request *request);
int workers_mail_task(struct workers *workers, void (*run)(void *context), void *context);

/* In the loop. Returns whether there was any. */
bool workers_read_mail(struct workers *workers);
