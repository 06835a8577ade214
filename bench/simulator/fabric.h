/*
 * A simulated network for the RPC and RMA cores, which their benchmarks and their tests use. The
 * nodes are connected to one switch, which has an output queue for each node. It runs in one thread
 * on virtual time, and the seed determines every event.
 */
#pragma once

#include "base/heap.h"
#include "base/list.h"
#include "services/datagram/packet_io.h"

#define FABRIC_MAX_NODES 128

struct impairments {
    double loss, duplication, reordering; /* The probability for each datagram. */
    uint64_t reordering_ns;               /* The longest delay of a reordered datagram. */
};

struct node {
    struct packet_io io;
    struct protocol *protocol; /* The core that runs on the node, or NULL while the node is down. */
    uint64_t paused_until_ns;  /* The node's event loop does not run before this time. */
    /* Datagrams for this node that found its switch queue or its receive queue full. */
    uint64_t dropped;
    uint64_t downlink_bps; /* If not zero, slows the switch's port to the node. */

    struct fabric *fabric;
    struct heap_node wake;
    struct list leaving, inbox;
    uint32_t waiting; /* The number of datagrams in `inbox`. */
    uint64_t uplink_free_ns, downlink_free_ns;
};

struct fabric {
    uint64_t link_bps, delay_ns; /* Each link's rate, and the delay from node to node. */
    uint64_t queue_bytes;        /* The size of each switch queue. Zero is lossless, as with PFC. */
    struct impairments impairments;
    /* If set, is called as each datagram reaches a node. Returning false drops the datagram. */
    bool (*tap)(struct fabric *fabric, struct node *to, const struct datagram *datagram);

    uint64_t now_ns;
    unsigned short random[3];
    struct heap packets, wakes;
    struct node *nodes[FABRIC_MAX_NODES];
    uint32_t node_count;
};

/* Initializes a lossless network of 25 Gb/s, with no nodes. */
void fabric_init(struct fabric *fabric, uint32_t seed);
void fabric_destroy(struct fabric *fabric);

/* Plugs in a zeroed node, which must outlive the fabric. */
void fabric_add(struct fabric *fabric, struct node *node, uint32_t mtu_bytes,
                uint32_t receive_depth);

/*
 * Advances virtual time. Every node runs at least once, so it sees work that was submitted since
 * the last call.
 */
void fabric_run(struct fabric *fabric, uint64_t duration_ns);

/* A number below `limit`, from the simulation's seeded generator. */
uint64_t fabric_random(struct fabric *fabric, uint64_t limit);

/*
 * Takes the node down, discards the datagrams that it had queued, and gives it a new incarnation.
 */
void node_crash(struct node *node);

/* Puts a copy of the datagram into the node's receive queue, bypassing the network and the tap. */
void node_inject(struct node *node, const struct datagram *datagram);
