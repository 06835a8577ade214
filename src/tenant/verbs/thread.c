#include "tenant/verbs/thread.h"

#include "base/thread.h"
#include "tenant/verbs/process.h"

int thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
    int error = thread_start_quiet(thread, "fairverbs", run, argument);

    if (!error)
        process.own_threads++;
    return error;
}

void thread_uncount(void)
{
    process_lock();
    process.own_threads--;
    process_unlock();
}
