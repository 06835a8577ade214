#include "bench/load/worker.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "base/os/futex.h"
#include "bench/load/oob.h"

#define STACK_BYTES (256 * KIB)
#define CHECK_INTERVAL_NS (100 * MILLISECOND)

static void stop(struct worker *worker)
{
    worker->is_stopping = true;
    eventfd_write(worker->stop_fd, 1);
}

static void fail(struct worker *worker, int error, const struct reason *reason)
{
    if (atomic_compare_exchange_strong(&worker->status->error, &(int){0}, error))
        worker->status->reason = *reason;
    stop(worker);
}

int worker_thread_wait(struct worker_thread *thread, uint64_t deadline_ns)
{
    struct worker *worker = thread->worker;
    struct thread_cq *queue =
        worker->plan->storm ? &(struct thread_cq){0} : &worker->endpoint.thread_cqs[thread->index];
    struct ibv_cq *cq;
    void *unused;

    if (!queue->channel && !worker->plan->storm)
        return 0;
    if (queue->channel && !queue->is_armed) {
        queue->is_armed = true;
        return (errno = ibv_req_notify_cq(queue->cq, 0))
                   ? adapter_error("ibv_req_notify_cq", &thread->reason)
                   : 0;
    }

    struct pollfd watched[] = {{.fd = worker->stop_fd, .events = POLLIN},
                               {.fd = queue->channel ? queue->channel->fd : -1, .events = POLLIN}};
    struct timespec timeout = clock_timespec(deadline_ns - min_u64(deadline_ns, clock_now_ns()));
    if (ppoll(watched, ARRAY_SIZE(watched), deadline_ns == NEVER ? NULL : &timeout, NULL) <= 0 ||
        !watched[1].revents)
        return 0;
    if (ibv_get_cq_event(queue->channel, &cq, &unused))
        return adapter_error("ibv_get_cq_event", &thread->reason);
    ibv_ack_cq_events(cq, 1);
    queue->is_armed = false;
    return 0;
}

double worker_thread_period_ns(const struct worker_thread *thread, uint64_t requests_per_post)
{
    const struct plan *plan = thread->worker->plan;

    return plan->rate ? (double)(SECOND * requests_per_post * plan->processes * plan->threads) /
                            (double)plan->rate
                      : 0;
}

static void *run_thread(void *argument)
{
    struct worker_thread *thread = argument;
    struct worker *worker = thread->worker;
    int error = worker->plan->storm              ? storm_run(thread)
                : worker->role == ROLE_REQUESTER ? requester_run(thread)
                                                 : responder_run(thread);

    if (error)
        fail(worker, error, &thread->reason);
    else
        worker->status->finished_threads++;
    return NULL;
}

/*
 * A responder sends one byte once its receives are posted, and its requester waits for that byte.
 */
static int prepare(struct worker *worker, struct reason *reason)
{
    struct load_endpoint *endpoint = &worker->endpoint;
    char token = 0;
    int error;

    if (worker->plan->storm)
        error = adapter_open(&endpoint->adapter, &worker->site, reason);
    else if (!(error =
                   load_endpoint_open(endpoint, worker->plan, &worker->site, worker->role, reason)))
        error = load_endpoint_connect(endpoint, worker->socket, reason);
    if (error)
        return error;
    snprintf(worker->status->device, sizeof(worker->status->device), "%s",
             ibv_get_device_name(endpoint->adapter.context->device));
    worker->status->is_software = adapter_is_software(&endpoint->adapter);
    memcpy(worker->status->interface, endpoint->adapter.interface, IF_NAMESIZE);
    if (worker->plan->storm)
        return 0;
    if (worker->role == ROLE_RESPONDER && (error = responder_prepare(endpoint, reason)))
        return error;
    if (!(worker->role == ROLE_RESPONDER ? oob_send(worker->socket, &token, 1)
                                         : oob_receive(worker->socket, &token, 1)))
        return reason_set(reason, -EPIPE, "the other end left before it was ready");
    return 0;
}

/* A request with a wrong rkey puts the responder's QP into the error state too. */
static int handle_async_event(struct worker *worker, struct reason *reason)
{
    struct ibv_async_event event;

    if (ibv_get_async_event(worker->endpoint.adapter.context, &event))
        return adapter_error("ibv_get_async_event", reason);
    ibv_ack_async_event(&event);
    /*
     * Ignore a failure: the next bad request may interrupt the reconnection, and then raises
     * another event.
     */
    if (event.event_type == IBV_EVENT_QP_ACCESS_ERR && worker->plan->failure == FAIL_REMOTE)
        load_endpoint_reconnect(&worker->endpoint, event.element.qp->qp_context, reason);
    return event.event_type == IBV_EVENT_DEVICE_FATAL
               ? reason_set(reason, -EIO, "the device has failed")
               : 0;
}

/*
 * Waits until the worker should stop. A responder also stops when its requester closes the socket,
 * and meanwhile handles asynchronous events.
 */
static int await_end(struct worker *worker, struct reason *reason)
{
    int error = 0;

    while (worker->role == ROLE_REQUESTER && !worker->is_stopping && *worker->state == LOAD_RUNNING)
        futex_wait(worker->state, LOAD_RUNNING, CHECK_INTERVAL_NS);
    while (worker->role == ROLE_RESPONDER && !error) {
        struct pollfd watched[] = {
            {.fd = worker->endpoint.adapter.context->async_fd, .events = POLLIN},
            {.fd = worker->socket, .events = POLLIN},
            {.fd = worker->stop_fd, .events = POLLIN}};

        poll(watched, ARRAY_SIZE(watched), CHECK_INTERVAL_NS / MILLISECOND);
        if (watched[1].revents || watched[2].revents || *worker->state == LOAD_STOPPING)
            break;
        if (watched[0].revents)
            error = handle_async_event(worker, reason);
    }
    return error;
}

static int work(struct worker *worker, struct reason *reason)
{
    bool is_passive = worker->role == ROLE_RESPONDER && !worker->endpoint.geometry.has_receives;
    uint32_t count = is_passive ? 0 : worker->plan->threads, started = 0;
    struct worker_thread *states = calloc(count + 1, sizeof(*states));
    pthread_t *threads = calloc(count + 1, sizeof(*threads));
    pthread_attr_t attributes;
    int error = states && threads ? 0 : reason_set(reason, -ENOMEM, "out of memory");

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    while (states && threads && !error && started < count) {
        states[started] = (struct worker_thread){
            .worker = worker, .index = started, .stats = &worker->thread_stats[started]};
        if ((errno = pthread_create(&threads[started], &attributes, run_thread, &states[started])))
            error = adapter_error("pthread_create", reason);
        else
            started++;
    }
    if (!error && worker->plan->stopped ==
                      (worker->role == ROLE_REQUESTER ? STOP_REQUESTER : STOP_RESPONDER)) {
        clock_sleep(CHECK_INTERVAL_NS);
        raise(SIGSTOP);
    }
    if (!error)
        error = await_end(worker, reason);
    stop(worker);
    while (started--)
        pthread_join(threads[started], NULL);
    free(states);
    free(threads);
    return error;
}

/*
 * Applies --pin or --spare-core. Either leaves the last core free for a software device's engine.
 */
static void choose_cores(const struct worker *worker)
{
    cpu_set_t mask;
    uint32_t seen = 0;

    if (sched_getaffinity(0, sizeof(mask), &mask))
        return;

    uint32_t allowed = CPU_COUNT(&mask);
    bool pins = worker->plan->pins && allowed > worker->count;
    for (int core = 0; allowed > 1 && seen < allowed; core++) {
        if (!CPU_ISSET(core, &mask))
            continue;
        if (pins ? seen != worker->index : worker->plan->spares_core && seen == allowed - 1)
            CPU_CLR(core, &mask);
        seen++;
    }
    sched_setaffinity(0, sizeof(mask), &mask);
}

_Noreturn void worker_run(struct worker *worker)
{
    struct reason reason;

    prctl(PR_SET_TIMERSLACK, 1);
    choose_cores(worker);
    worker->stop_fd = eventfd(0, EFD_CLOEXEC);

    int error = worker->stop_fd < 0 ? adapter_error("eventfd", &reason) : prepare(worker, &reason);
    if (worker->plan->is_background)
        sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    worker->status->is_ready = !error;
    while (!error && worker->role == ROLE_REQUESTER && *worker->state == LOAD_STARTING)
        futex_wait(worker->state, LOAD_STARTING, NEVER);
    if (error || (error = work(worker, &reason)))
        fail(worker, error, &reason);
    else if (worker->role == ROLE_RESPONDER)
        responder_check_writes(&worker->endpoint, worker->thread_stats);
    worker->status->cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    _exit(worker->status->error ? EXIT_FAILURE : EXIT_SUCCESS);
}
