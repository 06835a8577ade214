#include "host/nic/link/tx_socket.h"

#include "host/nic/port/job.h"

/* This fits the socket buffer that an unprivileged user gets. */
#define MOST_UNSENT_BYTES (192 * KIB)
#define SHORTEST_WAIT_NS MICROSECOND
/* Bytes that have not drained for this long no longer count against the window. */
#define STUCK_NS (20 * MILLISECOND)

int tx_socket_open(struct tx_socket *tx_socket, const struct udp_address *address)
{
    *tx_socket = (struct tx_socket){0};
    list_init(&tx_socket->waiters);
    congestion_init(&tx_socket->congestion, MOST_UNSENT_BYTES);
    return udp_open(&tx_socket->socket, address);
}

static void read_unsent(struct tx_socket *tx_socket, uint64_t now_ns)
{
    uint32_t held = udp_unsent_bytes(&tx_socket->socket);

    tx_socket->stuck_bytes = min_u64(tx_socket->stuck_bytes, held);
    if (!tx_socket->full_ns || held - tx_socket->stuck_bytes < tx_socket->unsent_bytes)
        tx_socket->drained_ns = now_ns;
    else if (now_ns - tx_socket->drained_ns >= STUCK_NS)
        tx_socket->stuck_bytes = held;
    tx_socket->unsent_bytes = held - tx_socket->stuck_bytes;
}

uint64_t tx_socket_acquire(struct tx_socket *tx_socket, struct waiter *waiter,
                           struct outbox *outbox, bool wants_low_delay, uint64_t now_ns)
{
    struct congestion *congestion = &tx_socket->congestion;

    if (!list_is_linked(&waiter->link))
        list_append(&tx_socket->waiters, &waiter->link);
    if (tx_socket->waiters.next != &waiter->link)
        return NEVER;
    if (!tx_socket->full_ns &&
        tx_socket->unsent_bytes + waiter->cost_bytes <= congestion->window_bytes)
        return now_ns;

    /* The window seems full. Wait until the kernel has drained half of the window. */
    outbox_flush(outbox);
    read_unsent(tx_socket, now_ns);
    if (!tx_socket->full_ns) {
        tx_socket->full_ns = now_ns;
        tx_socket->full_bytes = tx_socket->unsent_bytes;
    }

    uint64_t waited_ns = now_ns - tx_socket->full_ns;
    if (tx_socket->unsent_bytes > congestion->window_bytes / 2)
        return now_ns + clamp_u64(waited_ns / 32, SHORTEST_WAIT_NS, MILLISECOND);
    /* Extrapolate to the time that all of the bytes would have taken to drain. */
    if (tx_socket->full_bytes > tx_socket->unsent_bytes)
        waited_ns =
            waited_ns * tx_socket->full_bytes / (tx_socket->full_bytes - tx_socket->unsent_bytes);
    congestion->was_full = true;
    congestion_observe(congestion, tx_socket->full_bytes, waited_ns, wants_low_delay, now_ns);
    tx_socket->full_ns = 0;
    return now_ns;
}

void tx_socket_dequeue(struct tx_socket *tx_socket, struct waiter *waiter)
{
    bool was_first = tx_socket->waiters.next == &waiter->link;

    list_remove(&waiter->link);
    if (was_first && !list_is_empty(&tx_socket->waiters))
        job_wake(list_first(&tx_socket->waiters, struct waiter, link)->job);
    else if (was_first)
        tx_socket->full_ns = 0;
}
