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
    sigset_t all, saved;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);

    int error = -pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (!error)
        pthread_setname_np(*thread, name);
    return error;
}
