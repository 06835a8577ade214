#include "tenant/verbs/thread.h"

#include <signal.h>

#include "tenant/verbs/process.h"

int thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
    pthread_attr_t attributes;
    sigset_t all;

    /* The program's signals are for the program's threads. */
    sigfillset(&all);
    pthread_attr_init(&attributes);

    int error = -pthread_attr_setsigmask_np(&attributes, &all);
    if (!error)
        error = -pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    if (!error) {
        pthread_setname_np(*thread, "fairverbs");
        process.own_threads++;
    }
    return error;
}

void thread_uncount(void)
{
    process_lock();
    process.own_threads--;
    process_unlock();
}
