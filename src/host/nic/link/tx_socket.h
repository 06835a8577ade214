/*
 * A socket for sending, with a bound on the bytes that wait behind it in this host's kernel. UC, UD
 * and READ responses get no ACK that could clock a window, so on a slow wire they would fill the
 * interface's queue. The bound is a congestion window whose delay signal is the time that the
 * socket takes to drain.
 *
 * Any thread may open a socket. Only the engine's thread sends on it.
 */
#pragma once

#include "host/nic/link/outbox.h"
#include "host/nic/port/wait_queue.h"
#include "sched/congestion.h"

struct tx_socket {
    struct udp_socket socket;
    struct list waiters; /* Served in FIFO order. */
    struct congestion congestion;
    uint32_t unsent_bytes; /* The last reading from the kernel, plus what has been sent since. */
    /* Not counted as unsent, because these bytes wait for an unresponsive neighbour. */
    uint32_t stuck_bytes;
    uint64_t full_ns;    /* When the window filled, or zero if it is not full. */
    uint32_t full_bytes; /* The unsent bytes at `full_ns`. */
    uint64_t drained_ns; /* When the unsent bytes last fell. */
};

/* Returns 0 or a negative errno. */
int tx_socket_open(struct tx_socket *tx_socket, const struct udp_address *address);

/*
 * Queues the waiter, and returns when the waiter may send a packet. A result of `now_ns` or less
 * means now. A later time means that the caller should ask again then. NEVER means that the
 * waiter's job will be woken. May flush the outbox.
 */
uint64_t tx_socket_acquire(struct tx_socket *tx_socket, struct waiter *waiter,
                           struct outbox *outbox, bool wants_low_delay, uint64_t now_ns);

static inline void tx_socket_charge(struct tx_socket *tx_socket, uint32_t cost_bytes)
{
    tx_socket->unsent_bytes += cost_bytes;
}

/* Removes the waiter, if it is queued, and wakes the next waiter. */
void tx_socket_dequeue(struct tx_socket *tx_socket, struct waiter *waiter);
