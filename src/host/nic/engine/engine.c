#include "host/nic/engine/engine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "base/os/futex.h"

/*
 * The engine wakes this long before a deadline and spins for the rest, so that it is not late. It
 * does not sleep at all for less than this.
 */
#define SLEEP_MARGIN_NS (100 * MICROSECOND)

/* The host counts as networked until no packet has arrived for this long. */
#define NETWORK_IDLE_NS SECOND
/* When programs compute on the engine's core, the engine stays unpinned for this long. */
#define CONTENDED_UNPIN_NS (500 * MILLISECOND)

struct engine_call {
    struct engine_call *next;
    void (*function)(void *argument);
    void *argument;
    uint64_t cost_ns;
    _Atomic uint32_t done;
};

static _Thread_local uint64_t called_ns;

void engine_call(struct engine *engine, void (*function)(void *argument), void *argument)
{
    struct engine_call call = {.next = engine->calls, .function = function, .argument = argument};

    if (!engine->has_thread) {
        engine->epoch++;
        function(argument);
        return;
    }
    while (!atomic_compare_exchange_weak(&engine->calls, &call.next, &call))
        continue;
    if (engine->page->asleep)
        eventfd_write(engine->wake_fd, 1);
    while (!atomic_load_explicit(&call.done, memory_order_acquire))
        futex_wait(&call.done, 0, NEVER);
    called_ns += call.cost_ns;
}

uint64_t engine_called_ns(void)
{
    return called_ns;
}

static void do_nothing(void *argument)
{
    (void)argument;
}

void engine_sync(struct engine *engine)
{
    engine_call(engine, do_nothing, NULL);
}

uint64_t engine_advance_clock(struct engine *engine)
{
    uint64_t start_ns = engine->now_ns;

    engine->now_ns = clock_now_ns();
    return engine->now_ns - start_ns;
}

void engine_run_calls(struct engine *engine)
{
    struct engine_call *call = atomic_exchange(&engine->calls, NULL);

    engine->epoch++;
    while (call) {
        struct engine_call *next = call->next;
        uint64_t start_ns = clock_now_ns();

        call->function(call->argument);
        call->cost_ns = clock_now_ns() - start_ns;
        /*
         * The caller may return as soon as it sees `done`. Waking a futex in a stack frame that is
         * gone is harmless.
         */
        atomic_store_explicit(&call->done, 1, memory_order_release);
        futex_wake(&call->done);
        call = next;
    }
    engine->counters.control_ns += engine_advance_clock(engine);
}

static void update_networked(struct timer *timer)
{
    struct engine *engine = container_of(timer, struct engine, network_timer);

    engine->cores.is_networked = engine->now_ns - engine->last_rx_ns < NETWORK_IDLE_NS;
    cores_update(&engine->cores);
    if (engine->cores.is_networked)
        timer_set(&engine->deferrable_timers, timer, engine->last_rx_ns + NETWORK_IDLE_NS);
}

void engine_note_packets(struct engine *engine)
{
    engine->last_rx_ns = engine->now_ns;
    if (!engine->cores.is_networked)
        update_networked(&engine->network_timer);
}

static void sleep_until(struct engine *engine, uint64_t deadline_ns)
{
    struct epoll_event events[64];
    struct timespec timeout = clock_timespec(deadline_ns - engine->now_ns);

    /* Pairs with the fence between a tenant's doorbell and its load of `asleep`. */
    engine->page->asleep = 1;
    atomic_thread_fence(memory_order_seq_cst);
    if (!doorbell_poller_scan_all(&engine->poller) && !engine->calls)
        epoll_pwait2(engine->epoll_fd, events, ARRAY_SIZE(events),
                     deadline_ns == NEVER ? NULL : &timeout, NULL);
    engine->page->asleep = 0;
    engine->now_ns = clock_now_ns();
    doorbell_poller_scan_all(&engine->poller);
}

static void update_contention(struct timer *timer)
{
    struct engine *engine = container_of(timer, struct engine, contention_timer);

    engine->cores.is_contended = idling_core_is_contended(&engine->idling, engine->now_ns);
    cores_update(&engine->cores);
    if (engine->cores.is_contended)
        timer_set(&engine->deferrable_timers, timer, engine->now_ns + CONTENDED_UNPIN_NS);
}

/*
 * Without a context, the engine's work is IP traffic. If cores are scarce, spinning would take them
 * from the relays and the programs that the engine waits for.
 */
static bool prefers_sleep(const struct engine *engine)
{
    return idling_prefers_sleep(&engine->idling, engine->now_ns) ||
           (!engine->cores.context_count && cores_are_shared(&engine->cores));
}

void engine_idle(struct engine *engine, uint64_t deadline_ns)
{
    cores_publish_cpu(&engine->cores);
    if (!engine->cores.is_contended && idling_core_is_contended(&engine->idling, engine->now_ns))
        update_contention(&engine->contention_timer);
    if (engine->slack_ns) {
        deadline_ns = min_u64(deadline_ns, timer_next_deadline_ns(&engine->deferrable_timers));
        sleep_until(engine, max_u64(deadline_ns, engine->now_ns + engine->slack_ns));
        return;
    }
    /*
     * Spinning for a near timer would yield the core for a whole time slice. Any tenant can keep a
     * timer near, with a short RNR timer, and its neighbours would wait for those slices. A port
     * that waits for its link is not put off, because every request would then wait for the sleep.
     */
    if (deadline_ns == timer_next_deadline_ns(&engine->timers) &&
        idling_core_is_contended(&engine->idling, engine->now_ns)) {
        deadline_ns = min_u64(deadline_ns, timer_next_deadline_ns(&engine->deferrable_timers));
        sleep_until(engine, max_u64(deadline_ns, engine->now_ns + SLEEP_MARGIN_NS));
        return;
    }
    if (prefers_sleep(engine) && deadline_ns > engine->now_ns + 2 * SLEEP_MARGIN_NS) {
        uint64_t wake_ns = deadline_ns == NEVER ? NEVER : deadline_ns - SLEEP_MARGIN_NS;

        sleep_until(engine, clamp_u64(timer_next_deadline_ns(&engine->deferrable_timers),
                                      engine->now_ns, wake_ns));
        return;
    }
    engine->now_ns = idling_spin(&engine->idling, engine->now_ns, cores_are_shared(&engine->cores));
}

/*
 * Times a few copies that are too large for the nearest caches, and takes the fastest. Returns 0 if
 * memory is short.
 */
static uint64_t calibrate_work_per_ns(void)
{
    uint8_t *buffer =
        mmap(NULL, 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t best_ns = NEVER;

    if (buffer == MAP_FAILED)
        return 0;
    memset(buffer, 1, 2 * MIB);
    for (int i = 0; i < 8; i++) {
        uint64_t start_ns = clock_now_ns();

        copy_once(buffer + MIB, buffer, MIB);
        best_ns = min_u64(best_ns, clock_now_ns() - start_ns + 1);
    }
    munmap(buffer, 2 * MIB);
    return max_u64(MIB / best_ns, 1);
}

/*
 * The file is sealed after the daemon has mapped it, so that tenants can map it only for reading.
 */
static int create_page(struct engine *engine)
{
    engine->page_fd = memfd_create("fairverbs-engine", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (engine->page_fd < 0 || ftruncate(engine->page_fd, sizeof(*engine->page)))
        return -errno;

    void *page = mmap(NULL, sizeof(*engine->page), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_POPULATE, engine->page_fd, 0);
    if (page == MAP_FAILED)
        return -errno;
    engine->page = page;
    engine->page->bytes_per_ns = engine->work_per_ns;
    if (fcntl(engine->page_fd, F_ADD_SEALS,
              F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL))
        return -errno;
    return 0;
}

int engine_open_waker(struct engine *engine)
{
    /*
     * The eventfd is edge-triggered so that the engine never has to read it. A tenant shares the
     * file, and could make a read block.
     */
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (fd < 0)
        return -errno;
    if (epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, fd, &event)) {
        int error = -errno;

        close(fd);
        return error;
    }
    return fd;
}

void engine_close_waker(struct engine *engine, int fd)
{
    if (fd < 0)
        return;
    /* close() alone would leave the file in the epoll set while a tenant holds a duplicate. */
    epoll_ctl(engine->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    close(fd);
}

int engine_watch_socket(struct engine *engine, int fd, struct reason *reason)
{
    if (epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}))
        return reason_set(reason, -errno, "cannot wait for packets: %s", strerror(errno));
    return 0;
}

static int acquire_resources(struct engine *engine)
{
    engine->page_fd = engine->wake_fd = -1;
    engine->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (engine->epoll_fd < 0)
        return -errno;
    engine->wake_fd = engine_open_waker(engine);
    if (engine->wake_fd < 0)
        return engine->wake_fd;
    engine->work_per_ns = calibrate_work_per_ns();
    return engine->work_per_ns ? create_page(engine) : -ENOMEM;
}

int engine_create(struct engine **created, bool (*wake)(struct job *job))
{
    struct engine *engine = calloc(1, sizeof(*engine));
    int error = engine ? acquire_resources(engine) : -ENOMEM;

    if (error) {
        engine_destroy(engine);
        return error;
    }
    engine->epoch = 1;
    engine->poller.wake = wake;
    engine->network_timer.fire = update_networked;
    engine->contention_timer.fire = update_contention;
    cores_init(&engine->cores, ENGINE_CPU_NONE, engine->page);
    *created = engine;
    return 0;
}

int engine_start(struct engine *engine, int engine_cpu, void *(*run)(void *argument),
                 void *argument)
{
    engine->cores.setting = engine_cpu;

    int error = -pthread_create(&engine->thread, NULL, run, argument);
    engine->has_thread = !error;
    return error;
}

static void stop_running(void *argument)
{
    struct engine *engine = argument;

    engine->stopping = true;
}

void engine_stop(struct engine *engine)
{
    if (!engine->has_thread)
        return;
    engine_call(engine, stop_running, engine);
    pthread_join(engine->thread, NULL);
}

void engine_destroy(struct engine *engine)
{
    if (!engine)
        return;
    engine_close_waker(engine, engine->wake_fd);
    if (engine->epoll_fd >= 0)
        close(engine->epoll_fd);
    if (engine->page)
        munmap(engine->page, sizeof(*engine->page));
    if (engine->page_fd >= 0)
        close(engine->page_fd);
    free(engine);
}
