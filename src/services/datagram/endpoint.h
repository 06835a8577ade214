/*
 * A UD endpoint, and the event loop that drives a protocol on it. The loop polls while there is
 * work, and for `spin_ns` afterwards; then it arms the CQ and sleeps.
 *
 * One thread at a time, the owner, calls these functions. The exception is endpoint_wake(), which
 * any thread may call, and which touches only the two atomic flags and an eventfd.
 */
#pragma once

#include <stdatomic.h>

#include "services/datagram/directory.h"
#include "services/datagram/queues.h"

struct endpoint_options {
    const char *address, *device; /* As in the public options. Either may be NULL. */
    uint32_t protocol;            /* For the endpoint_info. */
    uint32_t receive_depth;
    uint8_t traffic_class;
    uint64_t spin_ns;
};

struct endpoint {
    struct protocol *protocol; /* The owner sets this, and `directory.on_result`. */
    uint64_t now_ns;           /* The clock is read once per batch. */
    uint64_t spin_ns, worked_ns, next_check_ns, timer_ns;
    bool is_running;
    bool is_fd_exported; /* The application sleeps on `epoll_fd` itself. */
    bool is_armed;       /* The next completion will make `epoll_fd` readable. */
    atomic_bool may_sleep, is_woken;
    uint16_t port;
    int epoll_fd, wake_fd, timer_fd;
    struct directory directory;
    struct queues queues;
};

/* `endpoint` must be zeroed. Returns 0 or a negative errno; call endpoint_close() either way. */
int endpoint_open(struct endpoint *endpoint, const struct endpoint_options *options,
                  struct reason *reason);
void endpoint_close(struct endpoint *endpoint);

/*
 * Drives the protocol until something has happened, or for `timeout_ns`. Returns 0, -EINTR,
 * -EDEADLK if the loop is already running, or -EIO once the device has failed.
 */
int endpoint_run(struct endpoint *endpoint, uint64_t timeout_ns);

/*
 * Destroys the QP, which frees all zero-copy buffers, and advances the protocol so that it can call
 * the application back. Use it after -EIO.
 */
void endpoint_advance_stopped(struct endpoint *endpoint);

/* Gives the protocol up to 200 ms to send its final packets, and then destroys the QP. */
void endpoint_finish(struct endpoint *endpoint);

/* Returns a descriptor that from now on is readable whenever endpoint_run() has work. */
int endpoint_export_fd(struct endpoint *endpoint);

/* Makes the loop advance the protocol and return. Any thread may call this. */
void endpoint_wake(struct endpoint *endpoint);

/* The owner calls this after giving the protocol work, to make an exported descriptor readable. */
static inline void endpoint_note_work(struct endpoint *endpoint)
{
    if (unlikely(endpoint->is_fd_exported) && !endpoint->is_running)
        endpoint_wake(endpoint);
}

/* The current time, from the loop's cached reading if the loop is running. */
static inline uint64_t endpoint_now_ns(const struct endpoint *endpoint)
{
    return endpoint->is_running ? endpoint->now_ns : clock_now_ns();
}
