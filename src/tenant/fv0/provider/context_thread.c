#include "tenant/fv0/provider/context_thread.h"

#include <sys/socket.h>
#include <unistd.h>

#include "tenant/common/process.h"
#include "tenant/fv0/mr/staging.h"
#include "tenant/fv0/queues/affinity.h"
#include "tenant/fv0/queues/flush.h"
#include "tenant/fv0/queues/qp.h"
#include "tenant/fv0/queues/waiting.h"
#include "tenant/memory/ranges.h"
#include "tenant/memory/threads.h"

/* After a copy the thread stays awake this long, since the next is usually on its way. */
#define LINGER_NS (50 * MICROSECOND)
/* A thread with nothing to copy wakes this often, to see who has stopped polling. */
#define AFFINITY_REVIEW_S 1

/* Hold the lock. It stops early if copies are paused. */
static void serve(struct soft_context *context, bool by_poller)
{
    struct context_page *page = context->page;
    uint32_t posted = atomic_load_explicit(&page->copies_posted, memory_order_acquire);

    for (uint32_t seq = context->copier.done; seq != posted && ranges_begin_copies();) {
        seq += execute_requests(context, seq, posted - seq);
        ranges_end_copies();
        atomic_store_explicit(&context->copier.done, seq, memory_order_release);
        atomic_store_explicit(&page->poller_copies, by_poller, memory_order_relaxed);
        atomic_store_explicit(&page->copies_done, seq, memory_order_release);
        context_ring_doorbell(context, DOORBELL_COPIES);
    }
}

static void serve_and_unlock(struct soft_context *context, bool by_poller)
{
    int saved_errno = errno;

    serve(context, by_poller);
    spin_unlock(&context->copier.lock);
    context_wake_engine(context);
    errno = saved_errno;
}

void staging_try_serve(struct soft_context *context)
{
    if (spin_try_lock(&context->copier.lock))
        serve_and_unlock(context, true);
}

void staging_drain(struct soft_context *context)
{
    uint32_t posted = context->page->copies_posted;

    while (counter_before(context->copier.done, posted)) {
        spin_lock(&context->copier.lock);
        serve_and_unlock(context, true);
        if (!staging_is_pending(context))
            return;
        if (counter_before(context->copier.done, posted))
            sched_yield();
    }
}

/* Leaves when no copy has been needed for a while, or a polling thread has taken over. */
static void work_while_needed(struct soft_context *context)
{
    uint64_t last_copy_ns = 0;

    do {
        threads_begin_work();
        if (staging_is_pending(context) && spin_try_lock(&context->copier.lock)) {
            serve_and_unlock(context, atomic_exchange(&context->has_busy_polled, false));
            last_copy_ns = clock_now_ns();
        }
        if (unlikely(map_thread_is_needed(context)))
            map_thread_start(context);
        threads_end_work();
        waiting_yield(context);
    } while (!context->page->poller_copies && clock_now_ns() - last_copy_ns < LINGER_NS &&
             !context->copier.is_stopping);
}

/* Returns false if the socket has ended. */
static bool sleep_until_needed(struct soft_context *context)
{
    char bytes[16];

    context->page->copier_asleep = 1;
    if ((staging_is_pending(context) || map_thread_is_needed(context)) &&
        !context->copier.is_stopping && atomic_exchange(&context->page->copier_asleep, 0))
        return true;

    ssize_t size;
    while ((size = read(context->copier.fd, bytes, sizeof(bytes))) < 0 &&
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
    while (sleep_until_needed(context) && !context->copier.is_stopping)
        work_while_needed(context);
    if (!context->copier.is_stopping)
        flush_fail_device(context);
    threads_leave();
    return NULL;
}

int context_thread_start(struct soft_context *context)
{
    struct timeval timeout = {.tv_sec = AFFINITY_REVIEW_S};

    setsockopt(context->copier.fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));

    int error = threads_start(&context->copier.thread, run, context);

    context->copier.has_thread = !error;
    return error;
}

void context_thread_stop(struct soft_context *context)
{
    struct copier *copier = &context->copier;

    if (!copier->has_thread)
        return;
    copier->is_stopping = true;
    shutdown(copier->fd, SHUT_RDWR);
    pthread_join(copier->thread, NULL);
    copier->has_thread = false;
    map_thread_stop(context);
}

void copier_disown(struct copier *copier)
{
    *copier = (struct copier){.fd = copier->fd};
}
