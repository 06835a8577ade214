#include "host/ports/governor_thread.h"

#include <sys/prctl.h>

#include "base/util.h"

/* Session threads get the lock between epochs, even if an epoch takes longer than its interval. */
#define SHORTEST_PAUSE_NS (50 * MICROSECOND)

void governor_thread_init(struct governor_thread *thread)
{
    *thread = (struct governor_thread){.lock = PTHREAD_MUTEX_INITIALIZER,
                                       .has_earlier_epoch = PTHREAD_COND_INITIALIZER};
}

static void run_due_epochs(struct governor_thread *thread)
{
    for (uint64_t now_ns = clock_now_ns(); timer_next_deadline_ns(&thread->epochs) <= now_ns;) {
        struct timer *epoch = container_of(thread->epochs.least, struct timer, node);

        timer_cancel(&thread->epochs, epoch);
        epoch->fire(epoch);
    }
}

static void *run(void *argument)
{
    struct governor_thread *thread = argument;

    prctl(PR_SET_NAME, "fv-governor");
    prctl(PR_SET_TIMERSLACK, 1);
    pthread_mutex_lock(&thread->lock);
    while (thread->is_running) {
        run_due_epochs(thread);

        struct timespec until = clock_timespec(
            max_u64(timer_next_deadline_ns(&thread->epochs), clock_now_ns() + SHORTEST_PAUSE_NS));
        pthread_cond_clockwait(&thread->has_earlier_epoch, &thread->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&thread->lock);
    return NULL;
}

int governor_thread_start(struct governor_thread *thread)
{
    pthread_mutex_lock(&thread->lock);

    int error = -pthread_create(&thread->id, NULL, run, thread);
    thread->is_running = !error;
    pthread_mutex_unlock(&thread->lock);
    return error;
}

void governor_thread_stop(struct governor_thread *thread)
{
    if (!thread->is_running)
        return;
    pthread_mutex_lock(&thread->lock);
    thread->is_running = false;
    pthread_cond_signal(&thread->has_earlier_epoch);
    pthread_mutex_unlock(&thread->lock);
    pthread_join(thread->id, NULL);
}

void governor_thread_schedule(struct governor_thread *thread, struct timer *epoch, uint64_t due_ns)
{
    if (due_ns < timer_next_deadline_ns(&thread->epochs))
        pthread_cond_signal(&thread->has_earlier_epoch);
    if (due_ns == NEVER)
        timer_cancel(&thread->epochs, epoch);
    else
        timer_set(&thread->epochs, epoch, due_ns);
}
