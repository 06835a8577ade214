#include "tenant/verbs/copier.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tenant/verbs/affinity.h"
#include "tenant/verbs/orphan.h"
#include "tenant/verbs/process.h"
#include "tenant/verbs/qp.h"
#include "tenant/verbs/thread.h"
#include "tenant/verbs/waiting.h"

/* After a copy the thread stays awake this long, since the next is usually on its way. */
#define LINGER_NS (50 * MICROSECOND)
/* A thread with nothing to copy wakes this often, to see who has stopped polling. */
#define AFFINITY_REVIEW_S 1

/*
 * The kernel does the copying, so that memory which the program has unmapped fails the request and
 * not the program. syscall() is no cancellation point, as its wrappers would be under our lock.
 */
static bool read_bounce(const struct soft_context *context, uint64_t address, const uint8_t *bounce,
                        uint32_t size)
{
    off_t offset = bounce - (const uint8_t *)context->page;

    return !size || syscall(SYS_pread64, context->page_fd, address, (size_t)size, offset) == size;
}

/* The seal on the memfd forbids pwrite. */
static bool write_bounce(const uint8_t *bounce, uint64_t address, uint32_t size)
{
    struct iovec from = {.iov_base = (void *)address, .iov_len = size};
    struct iovec to = {.iov_base = (void *)bounce, .iov_len = size};

    return syscall(SYS_process_vm_writev, (long)gettid(), &from, 1L, &to, 1L, 0L) == size;
}

static bool copy_in(struct soft_context *context, const struct copy_request *request)
{
    const uint8_t *bounce = context->page->bounce[request->block];
    uint32_t first = request->kind == COPY_IN_LAST_OF_WRITE ? request->size - 1 : request->size;

    if (!read_bounce(context, request->address, bounce, first))
        return false;
    atomic_thread_fence(memory_order_release);
    return read_bounce(context, request->address + first, bounce + first, request->size - first);
}

/* No system call is atomic, so one only makes sure that the word is mapped and writable. */
static bool apply_atomic(uint8_t *bounce, const struct copy_request *request)
{
    uint64_t page = align_down(request->address, getpagesize());
    struct operands operands;

    if (syscall(SYS_madvise, page, 1L, (long)MADV_POPULATE_WRITE))
        return false;
    memcpy(&operands, bounce, sizeof(operands));

    uint64_t original = operands_apply(&operands, request->kind == COPY_ADDING,
                                       (_Atomic uint64_t *)request->address);
    memcpy(bounce, &original, sizeof(original));
    return true;
}

static bool make_copy(struct soft_context *context, const struct copy_request *request,
                      uint32_t ticket)
{
    if (request->kind == COPY_OUT)
        return write_bounce(context->page->bounce[request->block], request->address, request->size);

    if (request->kind == COPY_ADDING || request->kind == COPY_SWAPPING)
        return apply_atomic(context->page->bounce[request->block], request);

    /* Nothing may land after a write that did not, since the program could take it for a flag. */
    struct soft_qp *qp = table_get(&context->qps, request->qp_handle);
    if (!qp || qp->lost_write.happened)
        return false;
    if (copy_in(context, request))
        return true;
    qp->lost_write.ticket = ticket;
    qp->lost_write.happened = true;
    return false;
}

/* Hold the lock. */
static void serve(struct soft_context *context, bool by_poller)
{
    struct context_page *page = context->page;
    uint32_t posted = atomic_load_explicit(&page->copies_posted, memory_order_acquire);

    for (uint32_t ticket = context->copier.done; ticket != posted; ticket++) {
        struct copy_request *request = &page->copies[ticket % BOUNCE_BLOCKS];

        if (!make_copy(context, request, ticket))
            request->failed = true;
        atomic_store_explicit(&context->copier.done, ticket + 1, memory_order_release);
        atomic_store_explicit(&page->poller_copies, by_poller, memory_order_relaxed);
        atomic_store_explicit(&page->copies_done, ticket + 1, memory_order_release);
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
    if (!context_owes_copies(context))
        return;
    spin_lock(&context->copier.lock);
    serve_and_unlock(context, true);
}

/* Leaves when no copy has been needed for a while, or a polling thread has taken over. */
static void work_while_needed(struct soft_context *context)
{
    uint64_t last_copy_ns = 0;

    do {
        pthread_rwlock_rdlock(&process.threads_at_work);
        if (context_owes_copies(context) && spin_try_lock(&context->copier.lock)) {
            serve_and_unlock(context, false);
            last_copy_ns = clock_now_ns();
        }
        pthread_rwlock_unlock(&process.threads_at_work);
        waiting_give_way(context);
    } while (!context->page->poller_copies && clock_now_ns() - last_copy_ns < LINGER_NS &&
             !context->copier.is_stopping);
}

/* Returns false if the socket has ended. */
static bool sleep_until_needed(struct soft_context *context)
{
    char bytes[16];

    context->page->copier_asleep = 1;
    if (context_owes_copies(context) && !context->copier.is_stopping &&
        atomic_exchange(&context->page->copier_asleep, 0))
        return true;

    ssize_t size;
    while ((size = read(context->copier.fd, bytes, sizeof(bytes))) < 0 &&
           (errno == EAGAIN || errno == EINTR))
        affinity_restore_idle();
    return size > 0;
}

static void *run(void *argument)
{
    struct soft_context *context = argument;

    while (sleep_until_needed(context) && !context->copier.is_stopping)
        work_while_needed(context);
    if (!context->copier.is_stopping)
        orphan_adopt(context);
    thread_uncount();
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
}

void copier_disown(struct copier *copier)
{
    *copier = (struct copier){.fd = copier->fd};
}
