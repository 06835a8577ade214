#include "tenant/fv0/provider/context_thread.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "tenant/common/process.h"
#include "tenant/fv0/mr/map_thread.h"
#include "tenant/fv0/mr/staging.h"
#include "tenant/fv0/queues/affinity.h"
#include "tenant/fv0/queues/flush.h"
#include "tenant/fv0/queues/waiting.h"
#include "tenant/memory/threads.h"

/* The thread stays awake for this long after a copy, because another usually follows. */
#define LINGER_NS (50 * MICROSECOND)
/* An idle thread wakes this often, to restore the affinity of threads that have stopped polling. */
#define AFFINITY_REVIEW_S 1

/* Returns when no copy has been needed for LINGER_NS, or a polling thread has taken over. */
static void work_while_needed(struct soft_context *context)
{
    uint64_t last_copy_ns = 0;

    do {
        threads_begin_work();
        if (staging_is_pending(context) && staging_try_serve_in_background(context))
            last_copy_ns = clock_now_ns();
        if (unlikely(map_thread_is_needed(context)))
            map_thread_start(context);
        threads_end_work();
        waiting_yield(context);
    } while (!context->page->poller_serves_bounce_ring &&
             clock_now_ns() - last_copy_ns < LINGER_NS && !context->thread.is_stopping);
}

/*
 * Returns false if the socket has closed. The flag is set before the last check for work, so either
 * that check sees a new request or the engine sees the flag. If the engine has cleared the flag, a
 * byte is on its way and must be read.
 */
static bool sleep_until_needed(struct soft_context *context)
{
    char bytes[16];

    context->page->context_thread_asleep = 1;
    if ((staging_is_pending(context) || map_thread_is_needed(context)) &&
        !context->thread.is_stopping && atomic_exchange(&context->page->context_thread_asleep, 0))
        return true;

    ssize_t size;
    while ((size = read(context->thread.wake_fd, bytes, sizeof(bytes))) < 0 &&
           (errno == EAGAIN || errno == EINTR)) {
        affinity_restore_idle();
        if (map_thread_is_needed(context))
            return true;
    }
    return size > 0;
}

static void *run(void *argument)
{
    struct soft_context *context = argument;

    threads_enter();
    while (sleep_until_needed(context) && !context->thread.is_stopping)
        work_while_needed(context);
    if (!context->thread.is_stopping) {
        process_lock();
        flush_fail_device(context);
        process_unlock();
    }
    threads_leave();
    return NULL;
}

int context_thread_start(struct soft_context *context)
{
    struct timeval timeout = {.tv_sec = AFFINITY_REVIEW_S};

    setsockopt(context->thread.wake_fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));

    int error = threads_start(&context->thread.id, run, context);

    context->thread.is_joinable = !error;
    return error;
}

void context_thread_stop(struct soft_context *context)
{
    struct context_thread *thread = &context->thread;

    if (!thread->is_joinable)
        return;
    thread->is_stopping = true;
    shutdown(thread->wake_fd, SHUT_RDWR);
    pthread_join(thread->id, NULL);
    thread->is_joinable = false;
    map_thread_stop(context);
}
