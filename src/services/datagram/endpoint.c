#include "services/datagram/endpoint.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/units.h"

/* How often a loop that never sleeps checks its descriptors, which costs a system call. */
#define CHECK_INTERVAL_NS MILLISECOND
/*
 * On fv0 the second of consecutive empty polls may yield the core. The third then finds what has
 * arrived meanwhile, without first running the timers.
 */
#define POLLS_PER_STEP 3
#define LINGER_NS (200 * MILLISECOND)

static int parse_device(const char *text, char name[IBV_SYSFS_NAME_MAX], struct adapter_spec *spec,
                        struct reason *reason)
{
    size_t length = strcspn(text, ":");
    uint64_t port = 1;

    if (!length || length >= IBV_SYSFS_NAME_MAX ||
        (text[length] && units_parse_count(text + length + 1, 1, UINT8_MAX, &port)))
        return reason_set(reason, -EINVAL, "the device '%.100s' is not NAME or NAME:PORT", text);
    snprintf(name, IBV_SYSFS_NAME_MAX, "%.*s", (int)length, text);
    spec->device = name;
    spec->port = port;
    return 0;
}

static int take_address(struct endpoint *endpoint, const char *text, struct adapter_spec *spec,
                        struct reason *reason)
{
    struct address address;
    struct reason cause;
    int error = address_parse(text, &address, reason);

    if (error)
        return error;
    if ((error = directory_bind(&endpoint->directory, &address, &cause)))
        return reason_set(reason, error, "cannot use the address '%.100s': %.200s", text,
                          cause.text);

    struct rdma_cm_id *bound = endpoint->directory.listener;
    spec->address = address_to_gid(&address.ip);
    if (bound->verbs && !spec->device) {
        spec->device = ibv_get_device_name(bound->verbs->device);
        spec->port = bound->port_num;
    }
    endpoint->port = address.has_port ? ntohs(rdma_get_src_port(bound)) : 0;
    return 0;
}

static int open_descriptors(struct endpoint *endpoint, struct reason *reason)
{
    if ((endpoint->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (endpoint->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        (endpoint->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) < 0)
        return adapter_error("making a descriptor", reason);

    int fds[] = {endpoint->wake_fd, endpoint->timer_fd, endpoint->queues.channel->fd,
                 endpoint->directory.channel->fd};
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
        if (epoll_ctl(endpoint->epoll_fd, EPOLL_CTL_ADD, fds[i],
                      &(struct epoll_event){EPOLLIN, {.fd = fds[i]}}))
            return adapter_error("epoll_ctl", reason);
    }
    return 0;
}

int endpoint_open(struct endpoint *endpoint, const struct endpoint_options *options,
                  struct reason *reason)
{
    struct endpoint_info *own = &endpoint->queues.io.own;
    struct adapter_spec spec = {.port = 1, .gid_index = ANY_GID};
    char name[IBV_SYSFS_NAME_MAX];
    int error = options->device ? parse_device(options->device, name, &spec, reason) : 0;

    endpoint->epoll_fd = endpoint->wake_fd = endpoint->timer_fd = -1;
    endpoint->spin_ns = options->spin_ns;
    endpoint->timer_ns = NEVER;
    endpoint->directory.own = own;
    endpoint->directory.routes = &endpoint->queues.routes;
    if (error || (error = directory_open(&endpoint->directory, reason)) ||
        (options->address && (error = take_address(endpoint, options->address, &spec, reason))))
        return error;
    if (!spec.device)
        adapter_find_active(&spec, name);
    if ((error = queues_open(&endpoint->queues, &spec, options->receive_depth,
                             options->traffic_class, reason)))
        return error;
    own->protocol = options->protocol;
    while (!own->incarnation)
        arc4random_buf(&own->incarnation, sizeof(own->incarnation));
    return open_descriptors(endpoint, reason);
}

void endpoint_close(struct endpoint *endpoint)
{
    int fds[] = {endpoint->epoll_fd, endpoint->wake_fd, endpoint->timer_fd};

    for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    directory_close(&endpoint->directory);
    queues_close(&endpoint->queues);
}

static void take_completion_events(struct endpoint *endpoint)
{
    struct ibv_cq *cq;
    void *context;

    if (ibv_get_cq_event(endpoint->queues.channel, &cq, &context) == 0)
        ibv_ack_cq_events(cq, 1);
    endpoint->is_armed = false;
}

/* Handles every readable descriptor. Returns whether the directory had events. */
static bool check_descriptors(struct endpoint *endpoint)
{
    struct epoll_event events[4];
    int count = epoll_wait(endpoint->epoll_fd, events, ARRAY_SIZE(events), 0);
    bool has_events = false;

    for (int i = 0; i < count; i++) {
        int fd = events[i].data.fd;

        if (fd == endpoint->directory.channel->fd) {
            directory_serve(&endpoint->directory);
            has_events = true;
        } else if (fd == endpoint->queues.channel->fd) {
            take_completion_events(endpoint);
        } else if (eventfd_read(fd, &(eventfd_t){0}) == 0 && fd == endpoint->timer_fd) {
            endpoint->timer_ns = NEVER;
        }
    }
    endpoint->next_check_ns = endpoint->now_ns + CHECK_INTERVAL_NS;
    return has_events;
}

static bool can_receive(const struct queues *queues)
{
    return queues->arrived != queues->taken && packet_io_room(&queues->io) >= PROTOCOL_MAX_REPLIES;
}

static bool deliver(struct endpoint *endpoint)
{
    struct protocol *protocol = endpoint->protocol;
    struct queues *queues = &endpoint->queues;
    size_t count, taken = 0;
    const struct datagram *datagrams = queues_peek(queues, &count);

    if (count > 1 && protocol->prefetch)
        protocol->prefetch(protocol, datagrams, count);
    while (taken < count && packet_io_room(&queues->io) >= PROTOCOL_MAX_REPLIES)
        protocol->receive(protocol, &datagrams[taken++], endpoint->now_ns);
    queues_consume(queues, taken);
    return taken;
}

static bool advance(struct endpoint *endpoint)
{
    /* Pairs with endpoint_wake(), so that the protocol sees what the waking thread has queued. */
    bool has_worked = atomic_load_explicit(&endpoint->is_woken, memory_order_relaxed) &&
                      atomic_exchange(&endpoint->is_woken, false);

    has_worked |= endpoint->protocol->advance(endpoint->protocol, endpoint->now_ns);
    queues_flush(&endpoint->queues);
    return has_worked;
}

/* Processes one batch, and returns whether anything happened. */
static bool step(struct endpoint *endpoint, bool may_wait)
{
    struct queues *queues = &endpoint->queues;
    int polls = can_receive(queues) ? 0 : may_wait ? POLLS_PER_STEP : 1;
    bool has_worked = false;

    while (polls-- && !has_worked)
        has_worked = queues_poll(queues) > 0;
    endpoint->now_ns = clock_now_ns();
    if (unlikely(endpoint->now_ns >= endpoint->next_check_ns))
        has_worked |= check_descriptors(endpoint);
    has_worked |= deliver(endpoint);
    has_worked |= advance(endpoint);
    if (has_worked)
        endpoint->worked_ns = endpoint->now_ns;
    return has_worked;
}

/*
 * Makes sure that any new event will make `epoll_fd` readable. Returns when the loop must run if
 * there is no event.
 */
static uint64_t prepare_to_sleep(struct endpoint *endpoint)
{
    struct queues *queues = &endpoint->queues;
    bool has_polled_some = false;

    /*
     * Pairs with endpoint_wake(): either the waker sees `may_sleep`, or this thread sees
     * `is_woken`.
     */
    endpoint->may_sleep = true;
    if (!endpoint->is_armed) {
        queues->has_failed |= ibv_req_notify_cq(queues->cq, 0) != 0;
        endpoint->is_armed = true;
        has_polled_some = queues_poll(queues) > 0;
        /* More completions from before the arming may remain, and those raise no event. */
        endpoint->is_armed = !has_polled_some;
    }
    if (has_polled_some || can_receive(queues) || endpoint->is_woken || queues->has_failed)
        return 0;
    return endpoint->protocol->deadline_ns(endpoint->protocol);
}

static int sleep_until(struct endpoint *endpoint, uint64_t end_ns)
{
    uint64_t due_ns = min_u64(end_ns, prepare_to_sleep(endpoint));
    struct timespec time = clock_timespec(due_ns - endpoint->now_ns);
    int error = 0;

    if (due_ns > endpoint->now_ns) {
        error = ppoll(&(struct pollfd){.fd = endpoint->epoll_fd, .events = POLLIN}, 1,
                      due_ns == NEVER ? NULL : &time, NULL) < 0
                    ? -errno
                    : 0;
        endpoint->next_check_ns = 0;
    }
    endpoint->may_sleep = false;
    return error;
}

static void arm_exported_fd(struct endpoint *endpoint)
{
    uint64_t due_ns = prepare_to_sleep(endpoint);

    /*
     * Only ever make the timer earlier. Firing early costs one idle run, which is cheaper
     * than a system call on every run.
     */
    if (due_ns < endpoint->timer_ns) {
        endpoint->timer_ns = due_ns;
        timerfd_settime(endpoint->timer_fd, TFD_TIMER_ABSTIME,
                        &(struct itimerspec){.it_value = clock_timespec(max_u64(due_ns, 1))}, NULL);
    }
    endpoint->next_check_ns = 0;
}

static int wait_for_work(struct endpoint *endpoint, uint64_t timeout_ns)
{
    uint64_t end_ns = 0;
    bool has_worked = false;
    int error = 0;

    /* Send what the owner has queued before polling, since an empty poll may yield the core. */
    if (endpoint->protocol->deadline_ns(endpoint->protocol) == 0) {
        endpoint->worked_ns = endpoint->now_ns = clock_now_ns();
        has_worked = advance(endpoint);
    }
    queues_flush(&endpoint->queues);
    while (!error && !step(endpoint, timeout_ns && !has_worked) && !has_worked &&
           !endpoint->queues.has_failed) {
        if (!end_ns)
            end_ns = clock_after(endpoint->now_ns, timeout_ns);
        if (endpoint->now_ns >= end_ns)
            break;
        if (endpoint->now_ns - endpoint->worked_ns >= endpoint->spin_ns)
            error = sleep_until(endpoint, end_ns);
    }
    return error;
}

int endpoint_run(struct endpoint *endpoint, uint64_t timeout_ns)
{
    if (endpoint->is_running)
        return -EDEADLK;
    endpoint->is_running = true;

    int error = endpoint->queues.has_failed ? 0 : wait_for_work(endpoint, timeout_ns);
    if (endpoint->is_fd_exported)
        arm_exported_fd(endpoint);
    endpoint->is_running = false;
    return unlikely(endpoint->queues.has_failed) ? -EIO : error;
}

void endpoint_advance_stopped(struct endpoint *endpoint)
{
    queues_stop(&endpoint->queues);
    endpoint->is_running = true;
    endpoint->now_ns = clock_now_ns();
    advance(endpoint);
    endpoint->is_running = false;
}

void endpoint_finish(struct endpoint *endpoint)
{
    struct queues *queues = &endpoint->queues;
    uint64_t end_ns = clock_now_ns() + LINGER_NS;

    endpoint->is_running = true;
    while (!queues->has_failed && (endpoint->now_ns = clock_now_ns()) < end_ns) {
        advance(endpoint);
        if (queues->io.completed == queues->io.sent)
            break;
        if (queues->signalled != queues->io.sent && packet_io_room(&queues->io))
            queues_send_marker(queues);
        queues_poll(queues);
    }
    endpoint_advance_stopped(endpoint);
}

int endpoint_export_fd(struct endpoint *endpoint)
{
    if (!endpoint->is_fd_exported) {
        endpoint->is_fd_exported = true;
        arm_exported_fd(endpoint);
    }
    return endpoint->epoll_fd;
}

void endpoint_wake(struct endpoint *endpoint)
{
    if (!atomic_exchange(&endpoint->is_woken, true) && endpoint->may_sleep)
        eventfd_write(endpoint->wake_fd, 1);
}
