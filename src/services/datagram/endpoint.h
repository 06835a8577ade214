/* A UD endpoint, and the loop that drives a protocol on it: polling, sleeping and waking. */
#pragma once

#include <stdatomic.h>

#include "services/datagram/directory.h"
#include "services/datagram/queues.h"

struct endpoint_options {
    const char *address, *device; /* As the public headers have them. Either may be NULL. */
    uint32_t protocol;            /* For the card. */
    uint32_t receive_depth;
    uint8_t traffic_class;
    uint64_t spin_ns;
};

struct endpoint {
    struct protocol *protocol; /* The owner sets this, and `directory.on_answer`. */
    uint64_t now_ns;           /* Read once for each batch. */
    uint64_t spin_ns, worked_ns, next_look_ns, timer_ns;
    bool is_running;
    bool is_watched; /* The application sleeps on `epoll_fd` itself. */
    bool is_armed;   /* The next completion will make it readable. */
    atomic_bool may_sleep, is_woken;
    uint16_t port;
    int epoll_fd, wake_fd, timer_fd;
    struct directory directory;
    struct queues queues;
};

/* On zeroed memory. Returns 0 or a negative errno; call endpoint_close() either way. */
int endpoint_open(struct endpoint *endpoint, const struct endpoint_options *options,
                  struct reason *reason);
void endpoint_close(struct endpoint *endpoint);

/*
 * Drives the protocol until something has happened, or for `timeout_ns`. Returns 0, -EINTR,
 * -EDEADLK if it is running already, or -EIO once the device has failed.
 */
int endpoint_run(struct endpoint *endpoint, uint64_t timeout_ns);

/* After -EIO: stops the device, which ends all loans, and lets the protocol tell the application.
 */
void endpoint_advance_stopped(struct endpoint *endpoint);

/* Gives the protocol a moment to say its last words, and stops the device. */
void endpoint_finish(struct endpoint *endpoint);

/* From now on, the descriptor that this returns is readable whenever a run is due. */
int endpoint_watch(struct endpoint *endpoint);

/* From any thread: the protocol will be advanced, and the run then returns. */
void endpoint_wake(struct endpoint *endpoint);

/* For the owner, when it has given the protocol work. */
static inline void endpoint_note_work(struct endpoint *endpoint)
{
    if (unlikely(endpoint->is_watched) && !endpoint->is_running)
        endpoint_wake(endpoint);
}

/* The time, as well as the loop knows it. */
static inline uint64_t endpoint_now_ns(const struct endpoint *endpoint)
{
    return endpoint->is_running ? endpoint->now_ns : clock_now_ns();
}
