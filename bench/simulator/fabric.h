/*
 * A simulated network for the protocols' cores, on virtual time: nodes around one switch, which has
 * a queue for each of them. Everything follows from the seed.
 */
#pragma once

#include "base/heap.h"
#include "base/list.h"
#include "services/datagram/packet_io.h"

#define FABRIC_MAX_NODES 128

struct weather {
    double loss, duplication, reordering; /* Of each datagram. */
    uint64_t reordering_ns;               /* The most that one is held back. */
};

struct node {
    struct packet_io io;
    struct protocol *protocol; /* The owner's. NULL while the node is down. */
    uint64_t paused_until_ns;  /* Its loop does not run before then. */
    uint64_t dropped;          /* For want of room, in its queue at the switch or in its own. */

    struct fabric *fabric;
    struct heap_node wake;
    struct list leaving, inbox;
    uint32_t waiting;
    uint64_t uplink_free_ns, downlink_free_ns;
};

struct fabric {
    uint64_t link_bps, delay_ns; /* From one node to another. */
    uint64_t queue_bytes;        /* Zero: no limit, as with pause frames. */
    struct weather weather;
    /* Sees each datagram as it reaches a node, and returns whether it may. It may be NULL. */
    bool (*tap)(struct fabric *fabric, struct node *to, const struct datagram *datagram);

    uint64_t now_ns;
    unsigned short random[3];
    struct heap packets, wakes;
    struct node *nodes[FABRIC_MAX_NODES];
    uint32_t node_count;
};

/* A quiet network of 25 Gb/s. */
void fabric_init(struct fabric *fabric, uint32_t seed);
void fabric_destroy(struct fabric *fabric);

/* Plugs in a zeroed node, which must outlive the fabric. */
void fabric_add(struct fabric *fabric, struct node *node, uint32_t mtu_bytes,
                uint32_t receive_depth);

/* Lets time pass. Every node runs at least once, and so sees work that it was given meanwhile. */
void fabric_run(struct fabric *fabric, uint64_t duration_ns);

uint64_t fabric_random(struct fabric *fabric, uint64_t limit);

/* Takes the node down, with all that it had queued, and gives it a new incarnation. */
void node_crash(struct node *node);

/* Hands the node a datagram at once. */
void node_inject(struct node *node, const struct datagram *datagram);
