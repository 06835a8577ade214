/*
 * The scheduler's polling threads. They reap completions for the jobs whose own threads are asleep,
 * and post more as the window opens. The tuner decides how many run. The first thread always runs:
 * it also sleeps on the completion channel, and calls the tuner periodically.
 */
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/os/thread.h"
#include "services/adapter/adapter.h"
#include "services/swap/store/store.h"

#define POLL_NS (50 * MICROSECOND)
#define SLEEP_NS (100 * MICROSECOND)

void traffic_note_tuning(struct store *store)
{
    pthread_cond_broadcast(&store->traffic.retuned);
    eventfd_write(store->traffic.wake_fd, 1);
    traffic_dispatch(store);
}

static void check(struct store *store, uint64_t now_ns)
{
    struct traffic *traffic = &store->traffic;
    double requests = (double)max_u64(traffic->requests, 1);
    uint32_t threads = traffic->tuner.threads;

    traffic->load = (struct swap_load){(double)traffic->latency_ns / MICROSECOND / requests,
                                       (double)(traffic->pages * SWAP_PAGE_BYTES * MICROSECOND) /
                                           (double)(now_ns - traffic->checked_ns),
                                       (double)traffic->backlog / requests};
    traffic->checked_ns = now_ns;
    traffic->requests = traffic->pages = traffic->latency_ns = traffic->backlog = 0;
    tuner_check(&traffic->tuner, &traffic->load, now_ns);
    if (traffic->tuner.threads != threads)
        traffic_note_tuning(store);
}

/* Pins the calling thread. If `core` is negative or unavailable, restores the `allowed` cores. */
static void pin(struct swap_poller *poller, int core, const cpu_set_t *allowed)
{
    cpu_set_t wanted;

    if (core == poller->core)
        return;
    poller->core = core;
    CPU_ZERO(&wanted);
    if (core >= 0)
        CPU_SET(core, &wanted);
    if (sched_setaffinity(0, sizeof(wanted), &wanted))
        sched_setaffinity(0, sizeof(*allowed), allowed);
}

/* Polls until no job needs it, nothing has completed for POLL_NS, or `end_ns` has passed. */
static void poll_for_a_while(struct store *store, uint32_t poll_times, uint64_t end_ns)
{
    uint64_t now_ns = clock_now_ns(), worked_ns = now_ns;

    for (uint32_t round = 1;
         store->traffic.unpolled && now_ns < min_u64(worked_ns + POLL_NS, end_ns); round++) {
        bool has_worked = traffic_reap(store);

        if (round % poll_times == 0)
            sched_yield();
        now_ns = clock_now_ns();
        worked_ns = has_worked ? now_ns : worked_ns;
    }
}

static void sleep_on_device(struct store *store, uint64_t end_ns)
{
    struct traffic *traffic = &store->traffic;
    struct pollfd watched[] = {{traffic->wake_fd, POLLIN, 0},
                               {traffic->channel ? traffic->channel->fd : -1, POLLIN, 0}};
    struct ibv_cq *cq;
    void *context;

    if (traffic->unpolled)
        traffic_arm_cq(store);

    struct timespec time = clock_timespec(end_ns - min_u64(end_ns, clock_now_ns()));
    ppoll(watched, ARRAY_SIZE(watched), &time, NULL);
    if (watched[0].revents)
        eventfd_read(traffic->wake_fd, &(eventfd_t){0});
    if (watched[1].revents && ibv_get_cq_event(traffic->channel, &cq, &context) == 0)
        ibv_ack_cq_events(cq, 1);
    else if (watched[1].revents && errno != EAGAIN)
        clock_sleep(MILLISECOND); /* The device has gone, and its descriptor stays readable. */
}

static void *run(void *argument)
{
    struct swap_poller *poller = argument;
    struct store *store = poller->store;
    struct traffic *traffic = &store->traffic;
    uint32_t index = poller - traffic->pollers;
    cpu_set_t allowed;

    sched_getaffinity(0, sizeof(allowed), &allowed);
    while (!traffic->is_stopping) {
        pthread_mutex_lock(&store->lock);
        while (index && index >= traffic->tuner.threads && !traffic->is_stopping)
            pthread_cond_wait(&traffic->retuned, &store->lock);

        struct tuning tuning = traffic->tuner.tuning;
        uint64_t now_ns = clock_now_ns(), interval_ns = tuning.check_ms * MILLISECOND;
        if (!index && now_ns >= traffic->checked_ns + interval_ns)
            check(store, now_ns);

        uint64_t end_ns = (index ? now_ns : traffic->checked_ns) + interval_ns;
        pthread_mutex_unlock(&store->lock);
        pin(poller, tuning.cores[index], &allowed);
        poll_for_a_while(store, tuning.poll_times, end_ns);
        if (index)
            clock_sleep(SLEEP_NS);
        else
            sleep_on_device(store, end_ns);
    }
    return NULL;
}

int traffic_start_pollers(struct store *store, struct reason *reason)
{
    struct traffic *traffic = &store->traffic;

    if ((traffic->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return adapter_error("eventfd", reason);
    for (; traffic->poller_count < SWAP_THREADS; traffic->poller_count++) {
        struct swap_poller *poller = &traffic->pollers[traffic->poller_count];

        *poller = (struct swap_poller){store, .core = -1};
        if (thread_start_quiet(&poller->thread, "swap-scheduler", run, poller))
            return reason_set(reason, -EAGAIN, "cannot start a thread");
    }
    return 0;
}

void traffic_destroy(struct traffic *traffic)
{
    struct store *store = container_of(traffic, struct store, traffic);

    pthread_mutex_lock(&store->lock);
    traffic->is_stopping = true;
    traffic_note_tuning(store);
    pthread_mutex_unlock(&store->lock);
    for (uint32_t i = 0; i < traffic->poller_count; i++)
        pthread_join(traffic->pollers[i].thread, NULL);
    if (traffic->wake_fd >= 0)
        close(traffic->wake_fd);
    registered_destroy(&traffic->buffers, true);
    if (traffic->cq)
        ibv_destroy_cq(traffic->cq);
    if (traffic->channel)
        ibv_destroy_comp_channel(traffic->channel);
    if (traffic->pd)
        ibv_dealloc_pd(traffic->pd);
}
