#include "host/nic/outlet.h"

/* It fits the socket buffer that any user is granted. */
#define MOST_UNSENT_BYTES (192 * KIB)
#define SHORTEST_WAIT_NS MICROSECOND
#define STUCK_NS (20 * MILLISECOND)

int outlet_open(struct outlet *outlet, const struct udp_address *address)
{
    *outlet = (struct outlet){0};
    list_init(&outlet->claims);
    congestion_init(&outlet->congestion, MOST_UNSENT_BYTES);
    return udp_open(&outlet->socket, address);
}

static void read_unsent(struct outlet *outlet, uint64_t now_ns)
{
    uint32_t held = udp_unsent_bytes(&outlet->socket);

    outlet->stuck_bytes = min_u64(outlet->stuck_bytes, held);
    if (!outlet->full_ns || held - outlet->stuck_bytes < outlet->unsent_bytes)
        outlet->drained_ns = now_ns;
    else if (now_ns - outlet->drained_ns >= STUCK_NS)
        outlet->stuck_bytes = held;
    outlet->unsent_bytes = held - outlet->stuck_bytes;
}

uint64_t outlet_ask(struct outlet *outlet, struct claim *claim, struct outbox *outbox,
                    bool is_tight, uint64_t now_ns)
{
    struct congestion *congestion = &outlet->congestion;

    if (!list_is_linked(&claim->link))
        list_append(&outlet->claims, &claim->link);
    if (outlet->claims.next != &claim->link)
        return NEVER;
    if (!outlet->full_ns && outlet->unsent_bytes + claim->cost_bytes <= congestion->window_bytes)
        return now_ns;

    outbox_flush(outbox);
    read_unsent(outlet, now_ns);
    if (!outlet->full_ns) {
        outlet->full_ns = now_ns;
        outlet->full_bytes = outlet->unsent_bytes;
    }

    uint64_t waited_ns = now_ns - outlet->full_ns;
    if (outlet->unsent_bytes > congestion->window_bytes / 2)
        return now_ns + clamp_u64(waited_ns / 32, SHORTEST_WAIT_NS, MILLISECOND);
    /* The time that all of it would have taken to drain. */
    if (outlet->full_bytes > outlet->unsent_bytes)
        waited_ns = waited_ns * outlet->full_bytes / (outlet->full_bytes - outlet->unsent_bytes);
    congestion->was_full = true;
    congestion_observe(congestion, outlet->full_bytes, waited_ns, is_tight, now_ns);
    outlet->full_ns = 0;
    return now_ns;
}

void outlet_withdraw(struct outlet *outlet, struct claim *claim)
{
    bool was_first = outlet->claims.next == &claim->link;

    list_remove(&claim->link);
    if (was_first && !list_is_empty(&outlet->claims))
        job_wake(list_first(&outlet->claims, struct claim, link)->job);
    else if (was_first)
        outlet->full_ns = 0;
}
