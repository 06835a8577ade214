/*
 * One congestion window for each other host, shared out by a fair queue of its own: among accounts,
 * then tenants, in bytes. A window for each QP would hand the path to whoever opens the most. It
 * covers all that the peer answers: requests on RC, and the responses that READs ask for.
 */
#pragma once

#include "host/nic/port/wait_queue.h"
#include "sched/congestion.h"

struct remote_host {
    struct congestion congestion;
    uint32_t in_flight_bytes;
    struct fair_node accounts; /* Wait queues are its children or grandchildren. */
};

/* Headers, and the work that any packet makes for both ends. */
static inline uint32_t link_packet_cost(uint32_t payload_size)
{
    return payload_size + 256;
}

void remote_host_init(struct remote_host *host);

/*
 * Queues the waiter, and returns the cost that it may send now: at least `cost_bytes`; or zero, and
 * its job will be woken. It stays in the queue until peer_withdraw().
 */
uint32_t remote_host_acquire(struct remote_host *host, struct wait_queue *wait_queue,
                             struct waiter *waiter, uint32_t cost_bytes);

/* The waiter has sent so much, which is now in flight. It goes behind its tenant's others. */
void remote_host_charge(struct remote_host *host, struct wait_queue *wait_queue,
                        struct waiter *waiter, uint32_t cost_bytes);
void remote_host_dequeue(struct remote_host *host, struct wait_queue *wait_queue,
                         struct waiter *waiter);

/* Wakes the job of the first waiter, if it may go. Call after paying, or withdraw. */
void remote_host_wake_next(struct remote_host *host);

/* Bytes that went unanswered have kept others out of the window for many round trips. */
void remote_host_charge_timeout(struct remote_host *host, struct wait_queue *wait_queue,
                                uint32_t cost_bytes, uint64_t held_ns);

/* So much is in flight no longer. */
void remote_host_release(struct remote_host *host, uint32_t cost_bytes);
