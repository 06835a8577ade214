#include "host/nic/link/remote_host.h"

#include "host/nic/link/link.h"
#include "host/nic/port/job.h"

#define LARGEST_WINDOW_BYTES (4 * MIB)
/* Two full GSO batches of the largest packets. */
#define LARGEST_BURST_BYTES (30 * link_packet_cost(4096))
/*
 * A small packet at the head of the queue may exceed the window by HEADROOM_BYTES, so that it need
 * not wait for an ACK of another tenant's burst.
 */
#define SMALL_COST_BYTES link_packet_cost(1024)
#define HEADROOM_BYTES 4096
#define MOST_CHARGED_ROUND_TRIPS 1000

void remote_host_init(struct remote_host *host)
{
    *host = (struct remote_host){0};
    congestion_init(&host->congestion, LARGEST_WINDOW_BYTES);
    fair_init(&host->accounts, NULL, 1);
}

/*
 * Whether the window has room for the first waiter. A large packet waits until there is room for a
 * sizeable burst. Otherwise the window would fragment into small bursts, each with its own system
 * calls and ACK.
 */
static bool admits(struct remote_host *host, const struct waiter *waiter)
{
    uint32_t window = host->congestion.window_bytes;
    bool is_small = waiter->cost_bytes <= SMALL_COST_BYTES;
    uint32_t needed =
        is_small ? waiter->cost_bytes
                 : max_u64(waiter->cost_bytes, min_u64(window / 3, LARGEST_BURST_BYTES / 2));

    if (!host->in_flight_bytes ||
        host->in_flight_bytes + needed <= window + (is_small ? HEADROOM_BYTES : 0))
        return true;
    host->congestion.was_full = true;
    return false;
}

void remote_host_wake_next(struct remote_host *host)
{
    struct waiter *first = wait_queue_first(&host->accounts);

    if (first && admits(host, first))
        job_wake(first->job);
}

uint32_t remote_host_acquire(struct remote_host *host, struct wait_queue *wait_queue,
                             struct waiter *waiter, uint32_t cost_bytes)
{
    uint32_t window = host->congestion.window_bytes;

    waiter->cost_bytes = cost_bytes;
    wait_queue_add(wait_queue, waiter);
    if (wait_queue_first(&host->accounts) != waiter || !admits(host, waiter)) {
        remote_host_wake_next(host);
        return 0;
    }
    /*
     * Grant at most half of the window. With two bursts in flight, both hosts work at the same
     * time.
     */
    uint32_t room = window - min_u64(window, host->in_flight_bytes);
    return max_u64(min_u64(room, min_u64(window / 2, LARGEST_BURST_BYTES)), cost_bytes);
}

void remote_host_charge(struct remote_host *host, struct wait_queue *wait_queue,
                        struct waiter *waiter, uint32_t cost_bytes)
{
    host->in_flight_bytes += cost_bytes;
    wait_queue_charge(wait_queue, waiter, cost_bytes);
}

void remote_host_dequeue(struct remote_host *host, struct wait_queue *wait_queue,
                         struct waiter *waiter)
{
    if (!list_is_linked(&waiter->link))
        return;
    wait_queue_remove(wait_queue, waiter);
    remote_host_wake_next(host);
}

void remote_host_charge_timeout(struct remote_host *host, struct wait_queue *wait_queue,
                                uint32_t cost_bytes, uint64_t held_ns)
{
    uint64_t round_trips = held_ns / max_u64(host->congestion.delay_ns, MICROSECOND);

    fair_charge(&wait_queue->node, cost_bytes * min_u64(round_trips, MOST_CHARGED_ROUND_TRIPS));
}

void remote_host_release(struct remote_host *host, uint32_t cost_bytes)
{
    host->in_flight_bytes -= cost_bytes;
    remote_host_wake_next(host);
}
