/* Starts the threads that our libraries run inside a tenant's program. */
#pragma once

#include <pthread.h>
#include <signal.h>

/*
 * The new thread blocks every signal, so that signals still go to the program's own threads.
 * Returns 0 or a negative errno.
 */
static inline int thread_start_quiet(pthread_t *thread, const char *name,
                                     void *(*run)(void *argument), void *argument)
{
    pthread_attr_t attributes;
    sigset_t all;

    sigfillset(&all);
    pthread_attr_init(&attributes);

    int error = -pthread_attr_setsigmask_np(&attributes, &all);
    if (!error)
        error = -pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    if (!error)
        pthread_setname_np(*thread, name);
    return error;
}
