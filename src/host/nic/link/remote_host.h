/*
 * The congestion window toward one other host.
 *
 * All RC QPs that send to a host from one link share a single window, because a window for each QP
 * would give the network to the tenant that opens the most QPs. The window covers everything that
 * the peer responds to: SEND and WRITE packets, and the responses that READs and atomics ask for.
 * sched/congestion.h sizes the window from round-trip times and losses. UC, UD and the responder's
 * packets are not acknowledged, so tx_socket.h bounds them instead.
 *
 * A QP sends in bursts:
 *
 *   1. remote_host_acquire() puts the QP in a fair queue, which divides the window by bytes among
 *      accounts and then tenants. The QP at the head gets an allowance if the window has room.
 *   2. The QP sends up to its allowance, and remote_host_charge() counts the burst as in flight.
 *   3. When the burst is acknowledged or taken as lost, remote_host_release() frees the room and
 *      wakes the QP at the head.
 *
 * So the queue forms here, where it is served fairly, and not in the network. Every size is a
 * link_packet_cost(), so that small packets are not free.
 *
 * After remote_host_init(), only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/port/wait_queue.h"
#include "sched/congestion.h"

struct remote_host {
    struct congestion congestion;
    uint32_t in_flight_bytes;
    /* The root of the fair queue. Wait queues are its children or grandchildren. */
    struct fair_node accounts;
};

void remote_host_init(struct remote_host *host);

/*
 * Queues the waiter, and returns the bytes that the waiter may send now, which are at least
 * `cost_bytes`. Returns zero if the waiter must wait, and its job is then woken later. In both
 * cases the waiter stays queued until remote_host_dequeue().
 */
uint32_t remote_host_acquire(struct remote_host *host, struct wait_queue *wait_queue,
                             struct waiter *waiter, uint32_t cost_bytes);

/* Counts a burst as in flight, and moves the waiter behind its tenant's other waiters. */
void remote_host_charge(struct remote_host *host, struct wait_queue *wait_queue,
                        struct waiter *waiter, uint32_t cost_bytes);
void remote_host_dequeue(struct remote_host *host, struct wait_queue *wait_queue,
                         struct waiter *waiter);

/*
 * Wakes the job of the first waiter, if the window has room for it. After remote_host_charge(),
 * call this or remote_host_dequeue().
 */
void remote_host_wake_next(struct remote_host *host);

/*
 * Charges a tenant for bytes that got no response for `held_ns`, once for each round trip during
 * which they kept other tenants out of the window.
 */
void remote_host_charge_timeout(struct remote_host *host, struct wait_queue *wait_queue,
                                uint32_t cost_bytes, uint64_t held_ns);

/* Frees room in the window, and wakes the next waiter. */
void remote_host_release(struct remote_host *host, uint32_t cost_bytes);
