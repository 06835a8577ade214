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

    for (uint32_t ticket = context->copier.done; ticket != posted && ranges_begin_copies();) {
        ticket += copies_make(context, ticket, posted - ticket);
        ranges_end_copies();
        atomic_store_explicit(&context->copier.done, ticket, memory_order_release);
        atomic_store_explicit(&page->poller_copies, by_poller, memory_order_relaxed);
        atomic_store_explicit(&page->copies_done, ticket, memory_order_release);
        context_ring(context, DOORBELL_COPIES);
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

void copier_help(struct soft_context *context)
{
    if (spin_try_lock(&context->copier.lock))
        serve_and_unlock(context, true);
}

void copier_catch_up(struct soft_context *context)
{
    uint32_t posted = context->page->copies_posted;

    while (counter_before(context->copier.done, posted)) {
        spin_lock(&context->copier.lock);
        serve_and_unlock(context, true);
        if (!context_owes_copies(context))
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
        thread_begin_work();
        if (context_owes_copies(context) && spin_try_lock(&context->copier.lock)) {
            serve_and_unlock(context, atomic_exchange(&context->has_spun, false));
            last_copy_ns = clock_now_ns();
        }
        if (unlikely(promoter_is_needed(context)))
            promoter_start(context);
        thread_end_work();
        waiting_give_way(context);
    } while (!context->page->poller_copies && clock_now_ns() - last_copy_ns < LINGER_NS &&
             !context->copier.is_stopping);
}

/* Returns false if the socket has ended. */
static bool sleep_until_needed(struct soft_context *context)
{
    char bytes[16];

    context->page->copier_asleep = 1;
    if ((context_owes_copies(context) || promoter_is_needed(context)) &&
        !context->copier.is_stopping && atomic_exchange(&context->page->copier_asleep, 0))
        return true;

    ssize_t size;
    while ((size = read(context->copier.fd, bytes, sizeof(bytes))) < 0 &&
           (errno == EAGAIN || errno == EINTR)) {
        affinity_restore_idle();
        if (promoter_is_needed(context))
            return true;
    }
    return size > 0;
}

static void *run(void *argument)
{
    struct soft_context *context = argument;

    thread_enter();
    while (sleep_until_needed(context) && !context->copier.is_stopping)
        work_while_needed(context);
    if (!context->copier.is_stopping)
        orphan_adopt(context);
    thread_leave();
    return NULL;
}

int copier_start(struct soft_context *context)
{
    struct timeval patience = {.tv_sec = AFFINITY_REVIEW_S};

    setsockopt(context->copier.fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));

    int error = thread_start(&context->copier.thread, run, context);

    context->copier.has_thread = !error;
    return error;
}

void copier_stop(struct soft_context *context)
{
    struct copier *copier = &context->copier;

    if (!copier->has_thread)
        return;
    copier->is_stopping = true;
    shutdown(copier->fd, SHUT_RDWR);
    pthread_join(copier->thread, NULL);
    copier->has_thread = false;
    promoter_stop(context);
}

void copier_disown(struct copier *copier)
{
    *copier = (struct copier){.fd = copier->fd};
}
