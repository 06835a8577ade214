/*
 * Where a protocol's core meets the world. The core sends through a carrier, and is driven through
 * a struct protocol. On the other side is a UD queue pair, or a simulated network.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/util.h"

/* An endpoint's place on the fabric. It has no padding, so that it can be compared and hashed. */
struct endpoint_place {
    uint8_t gid[16];
    uint32_t qpn, lid;
};

static inline bool place_equals(const struct endpoint_place *a, const struct endpoint_place *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

/* What a lookup tells of an endpoint. */
struct endpoint_card {
    struct endpoint_place place;
    uint64_t incarnation; /* Random, and never zero. */
    uint32_t mtu_bytes;
    uint32_t protocol; /* Which, and its version. */
};

#define LEAST_MTU_BYTES 256
#define MOST_MTU_BYTES 4096

/* A datagram that has come. Its bytes last until advance() has next returned. */
struct datagram {
    struct endpoint_place from;
    uint32_t size;
    const uint8_t *bytes;
};

/* Registered bytes that the device reads in place, at some time after they are sent. */
struct loan {
    const void *bytes;
    uint32_t size, key;
};

#define CARRIER_DEPTH 512

struct carrier {
    /*
     * Queues a datagram of `size` bytes, followed by the loan's if there is one, and returns where
     * the caller is to write them before it sends another. There must be room.
     */
    uint8_t *(*send)(struct carrier *carrier, const struct endpoint_place *to, uint32_t size,
                     const struct loan *loan);
    /* Counts of datagrams. A loan is over when `finished` reaches what `sent` was after it. */
    uint64_t sent, finished;
    struct endpoint_card own;
    uint32_t receive_depth;
    uint64_t link_bps;
};

static inline uint32_t carrier_room(const struct carrier *carrier)
{
    return CARRIER_DEPTH - (uint32_t)(carrier->sent - carrier->finished);
}

/* The most datagrams that a core may send in answer to one. */
#define PROTOCOL_MOST_REPLIES 32

struct protocol {
    /* Hints, before take(), of what has come. It may be NULL. */
    void (*foresee)(struct protocol *protocol, const struct datagram *datagrams, size_t count);
    /* Called only while the carrier has room for the replies. */
    void (*take)(struct protocol *protocol, const struct datagram *datagram, uint64_t now_ns);
    /* Does what is due. Returns whether the application was told of anything. */
    bool (*advance)(struct protocol *protocol, uint64_t now_ns);
    /* When advance() is next needed, if the carrier does nothing meanwhile. Zero: at once. */
    uint64_t (*deadline_ns)(const struct protocol *protocol);
};

/* An empty message takes one too. */
static inline uint32_t count_packets(uint32_t size, uint32_t packet_bytes)
{
    return size <= packet_bytes ? 1 : (size + packet_bytes - 1) / packet_bytes;
}
