/*
 * A socket for sending, and a bound on what waits in this host's kernel behind it. UC, UD and READ
 * responses get no answer that could clock a window, and on a slow wire they would fill the
 * interface's queue. The bound is a congestion window whose delay is the time to drain.
 */
#pragma once

#include "host/nic/outbox.h"
#include "host/nic/peer.h"

struct outlet {
    struct udp_socket socket;
    struct list claims; /* Served in turn. */
    struct congestion congestion;
    uint32_t unsent_bytes; /* As last read, and all that has been sent since. */
    uint32_t stuck_bytes;  /* Left out of that: they wait for a neighbour that does not answer. */
    uint64_t full_ns;      /* Since when it has been full, or zero. */
    uint32_t full_bytes;   /* What it held then. */
    uint64_t drained_ns;   /* When it last got emptier. */
};

/* Returns 0 or a negative errno. */
int outlet_open(struct outlet *outlet, const struct udp_address *address);

/*
 * Queues the claim, and returns when it may send a packet: `now_ns` or less for now, a later time
 * to ask again, or NEVER if its job will be woken. It may flush the outbox.
 */
uint64_t outlet_ask(struct outlet *outlet, struct claim *claim, struct outbox *outbox,
                    bool is_tight, uint64_t now_ns);

static inline void outlet_pay(struct outlet *outlet, uint32_t cost_bytes)
{
    outlet->unsent_bytes += cost_bytes;
}

void outlet_withdraw(struct outlet *outlet, struct claim *claim);
