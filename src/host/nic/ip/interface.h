/*
 * An IP interface is the engine's end of an endpoint's tap device, or of a router's uplink. The
 * interface is a job of a tenant, so its traffic is scheduled, limited and charged as a QP's is.
 * This module has the interface's state, the directory of interfaces, and the receive ring.
 *
 * A session thread creates an interface, and adds and removes the interface inside an engine_call()
 * while it holds the NIC's `ip_lock`. So the engine's thread searches the directory without a lock,
 * and other threads hold that lock. Only the engine's thread calls the other functions.
 */
#pragma once

#include "abi/ip_interface.h"
#include "host/net/route.h"
#include "host/nic/engine/events.h"
#include "host/nic/link/path.h"
#include "host/nic/overlay/vport.h"
#include "host/nic/verbs/directory.h"
#include "inet/conntrack.h"
#include "inet/ip_packet.h"
#include "inet/tcp_offload.h"
#include "roce/ethernet.h"

/* The packet at the tail of the transmit ring, which may take several turns to send. */
struct ip_transmission {
    bool is_active;
    uint32_t generation; /* Of the table that `path` points into. */
    uint32_t span;       /* Of the packet's slot. */
    /* The headers are a checked copy. The bytes after `headers_size` are read from the ring. */
    uint8_t headers[ETH_HLEN + IP_MAX_HEADERS_BYTES];
    uint32_t headers_size;
    struct ip_packet packet;
    struct net_path path;
    bool is_group;
    uint32_t host_cursor;       /* For a broadcast or multicast packet. */
    struct tcp_segment segment; /* The next segment. Its `size` is zero without segmentation. */
};

/*
 * The last TCP segment that an interface has admitted from a tunnel. The other segments of a burst
 * differ in nothing that the lookups depend on.
 */
struct ip_burst {
    uint64_t time_ns; /* The engine's clock, which stands still while a batch is received. */
    uint32_t generation, vni;
    union ibv_gid host;
    struct ip_packet packet;
};

struct ip_interface {
    struct ip_interface *next_in_bucket;
    struct nic *nic;
    struct vport vport;           /* An uplink has no network and no address. */
    char router[LIMIT_NAME_SIZE]; /* Empty unless the interface is an uplink. */
    struct job job;
    struct polled_doorbell doorbell;
    struct event_queue events;
    struct event_source event;

    struct ip_page *page;
    uint32_t tx_tail, rx_head; /* The true positions, of which the page has copies. */
    struct ip_transmission transmission;
    struct path *path; /* NULL if the tenant's port has no link. */
    struct waiter socket_waiter;
    struct timer socket_timer;
    struct ip_burst burst;
    struct conntrack conntrack;
};

void ip_interface_add(struct ip_interface *interface);
void ip_interface_remove(struct ip_interface *interface);

/* Returns the first interface of a chain that includes all interfaces of the network. */
static inline struct ip_interface *ip_interface_chain(const struct nic *nic, uint32_t network)
{
    return nic->ip_interfaces[network % IP_INTERFACE_BUCKETS];
}

/* These three return NULL if there is no such interface. */
struct ip_interface *ip_interface_find(const struct nic *nic, const struct vport *vport);
struct ip_interface *ip_interface_find_uplink(const struct nic *nic, const char *router);
struct ip_interface *ip_interface_at_end_of(const struct nic *nic, const struct net_path *path);

/*
 * Returns room in the receive ring for a frame of up to `size` bytes, or NULL after counting a
 * drop.
 */
uint8_t *ip_interface_reserve(struct ip_interface *interface, uint32_t size);

/*
 * Adds the frame that has been written into that room, and wakes the interface's job. The relay
 * sees the frame after the job's next turn, so a burst of packets costs one wake-up of the relay.
 */
void ip_interface_commit(struct ip_interface *interface, uint32_t size, bool is_verified);

/* Publishes the positions of both rings, and wakes the relay if the relay waits for either. */
void ip_interface_publish(struct ip_interface *interface);
