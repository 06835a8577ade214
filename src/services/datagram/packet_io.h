/*
 * The interface between a protocol's core (RPC or RMA) and the network. The core sends through a
 * `struct packet_io`, and is driven through a `struct protocol`. The other side is a UD QP
 * (endpoint.h) or a simulated network. Only the thread that owns the endpoint uses either struct.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/util.h"

/* An endpoint's address on the fabric. It has no padding, so it can be compared with memcmp(). */
struct endpoint_address {
    uint8_t gid[16];
    uint32_t qpn, lid;
};

static inline bool endpoint_address_equals(const struct endpoint_address *a,
                                           const struct endpoint_address *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

/* What a lookup returns about an endpoint. */
struct endpoint_info {
    struct endpoint_address address;
    uint64_t incarnation; /* Random for each run of the endpoint, and never zero. */
    uint32_t mtu_bytes;
    uint32_t protocol; /* The protocol and its version. */
};

#define MIN_MTU_BYTES 256
#define MAX_MTU_BYTES 4096

/* A received datagram. Its bytes are valid until the next advance() returns. */
struct datagram {
    struct endpoint_address from;
    uint32_t size;
    const uint8_t *bytes;
};

/* Registered bytes that the device reads in place, at some time after send() returns. */
struct zero_copy {
    const void *bytes;
    uint32_t size, key;
};

#define PACKET_IO_DEPTH 512

struct packet_io {
    /*
     * Queues a datagram of `size` bytes, followed by the bytes of `zero_copy` unless that is NULL.
     * Returns a buffer, which the caller must fill with the `size` bytes before its next send.
     * packet_io_room() must not be zero.
     */
    uint8_t *(*send)(struct packet_io *io, const struct endpoint_address *to, uint32_t size,
                     const struct zero_copy *zero_copy);
    /*
     * Counts of datagrams. A zero-copy buffer is free again once `completed` reaches the value that
     * `sent` had just after its send.
     */
    uint64_t sent, completed;
    struct endpoint_info own;
    uint32_t receive_depth;
    uint64_t link_bps;
};

static inline uint32_t packet_io_room(const struct packet_io *io)
{
    return PACKET_IO_DEPTH - (uint32_t)(io->sent - io->completed);
}

/* The most datagrams that a core may send in reply to one datagram. */
#define PROTOCOL_MAX_REPLIES 32

struct protocol {
    /*
     * Shows a batch before receive() gets it, so that the core can prefetch its state. May be NULL.
     */
    void (*prefetch)(struct protocol *protocol, const struct datagram *datagrams, size_t count);
    /* Processes one datagram. It is called only while there is room for the most replies. */
    void (*receive)(struct protocol *protocol, const struct datagram *datagram, uint64_t now_ns);
    /* Runs timers, sends and calls back. Returns whether the application was told of anything. */
    bool (*advance)(struct protocol *protocol, uint64_t now_ns);
    /*
     * When advance() is next needed, unless a datagram or a completion comes first. Zero: at once.
     */
    uint64_t (*deadline_ns)(const struct protocol *protocol);
};

/* The number of packets in a message. An empty message takes one packet. */
static inline uint32_t count_packets(uint32_t size, uint32_t packet_bytes)
{
    return size <= packet_bytes ? 1 : (size + packet_bytes - 1) / packet_bytes;
}
