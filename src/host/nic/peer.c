#include "host/nic/peer.h"

#define LARGEST_WINDOW_BYTES (4 * MIB)
/* Two full runs of the largest packets. */
#define LARGEST_BURST_BYTES (30 * packet_cost(4096))
/* A small packet whose turn it is may overstep the window, so that it waits for no answer. */
#define SMALL_COST_BYTES packet_cost(1024)
#define HEADROOM_BYTES 4096
#define MOST_CHARGED_ROUND_TRIPS 1000

void peer_init(struct peer *peer)
{
    *peer = (struct peer){0};
    congestion_init(&peer->congestion, LARGEST_WINDOW_BYTES);
    fair_init(&peer->accounts, NULL, 1);
}

/*
 * Whether the waiter, which is the first, may go. A large packet waits for room for a fair burst,
 * or the window would crumble into small ones, each with its system calls and its ACK.
 */
static bool admits(struct peer *peer, const struct waiter *waiter)
{
    uint32_t window = peer->congestion.window_bytes;
    bool is_small = waiter->cost_bytes <= SMALL_COST_BYTES;
    uint32_t needed =
        is_small ? waiter->cost_bytes
                 : max_u64(waiter->cost_bytes, min_u64(window / 3, LARGEST_BURST_BYTES / 2));

    if (!peer->in_flight_bytes ||
        peer->in_flight_bytes + needed <= window + (is_small ? HEADROOM_BYTES : 0))
        return true;
    peer->congestion.was_full = true;
    return false;
}

void peer_call_next(struct peer *peer)
{
    struct waiter *first = wait_queue_first(&peer->accounts);

    if (first && admits(peer, first))
        job_wake(first->job);
}

uint32_t peer_ask(struct peer *peer, struct wait_queue *wait_queue, struct waiter *waiter,
                  uint32_t cost_bytes)
{
    uint32_t window = peer->congestion.window_bytes;

    waiter->cost_bytes = cost_bytes;
    wait_queue_add(wait_queue, waiter);
    if (wait_queue_first(&peer->accounts) != waiter || !admits(peer, waiter)) {
        peer_call_next(peer);
        return 0;
    }
    /* With two bursts out, one end works while the other does. */
    uint32_t room = window - min_u64(window, peer->in_flight_bytes);
    return max_u64(min_u64(room, min_u64(window / 2, LARGEST_BURST_BYTES)), cost_bytes);
}

void peer_pay(struct peer *peer, struct wait_queue *wait_queue, struct waiter *waiter,
              uint32_t cost_bytes)
{
    peer->in_flight_bytes += cost_bytes;
    wait_queue_charge(wait_queue, waiter, cost_bytes);
}

void peer_withdraw(struct peer *peer, struct wait_queue *wait_queue, struct waiter *waiter)
{
    if (!list_is_linked(&waiter->link))
        return;
    wait_queue_remove(wait_queue, waiter);
    peer_call_next(peer);
}

void peer_charge_for_holding(struct peer *peer, struct wait_queue *wait_queue, uint32_t cost_bytes,
                             uint64_t held_ns)
{
    uint64_t round_trips = held_ns / max_u64(peer->congestion.delay_ns, MICROSECOND);

    fair_charge(&wait_queue->node, cost_bytes * min_u64(round_trips, MOST_CHARGED_ROUND_TRIPS));
}

void peer_release(struct peer *peer, uint32_t cost_bytes)
{
    peer->in_flight_bytes -= cost_bytes;
    peer_call_next(peer);
}
