/*
 * The memory through which a relay and the engine exchange an endpoint's Ethernet frames. The relay
 * is a process of the tenant, which moves the frames to and from a tap device.
 *
 * `relay_waits` and the engine page's `asleep` follow the pattern that pages.h describes. The relay
 * can write anything to this memory, so the daemon trusts no field.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "abi/limits.h"
#include "abi/network.h"
#include "base/util.h"

#define IP_MAX_MTU_BYTES 4096
/* A TCP packet that is yet to be segmented, with its slot and its Ethernet header. */
#define IP_MAX_SLOT_BYTES (64 * KIB + 2 * CACHE_LINE)
#define IP_TX_RING_BYTES MIB
#define IP_RX_RING_BYTES (2 * MIB)

/* Precedes each frame in a ring. */
struct ip_slot {
    uint32_t size; /* Of the frame. */
    /* To the engine: if not zero, TCP payload is to be cut into segments of this size. */
    uint16_t segment_size;
    /*
     * To the relay: the frame cannot have been damaged on the way, so its checksum needs no check.
     * A TCP checksum may then be wrong.
     */
    uint16_t is_verified;
};

/*
 * Positions count bytes, and wrap at 2^32. A slot starts at its position modulo the ring's size. A
 * slot is never split, so the last slot may extend past the ring's end.
 */
struct ip_ring {
    alignas(CACHE_LINE) _Atomic uint32_t head; /* The producer's release publishes slots. */
    alignas(CACHE_LINE) _Atomic uint32_t tail; /* The consumer's release frees slots. */
};

enum ip_relay_wait {
    IP_WAITS_FOR_FRAMES = 1,
    IP_WAITS_FOR_ROOM = 2,
};

struct ip_page {
    alignas(CACHE_LINE) _Atomic uint64_t doorbell;    /* The relay sets this after `tx.head`. */
    alignas(CACHE_LINE) _Atomic uint32_t relay_waits; /* A set of enum ip_relay_wait. */
    struct ip_ring tx, rx;
    uint8_t tx_bytes[IP_TX_RING_BYTES + IP_MAX_SLOT_BYTES];
    uint8_t rx_bytes[IP_RX_RING_BYTES + IP_MAX_SLOT_BYTES];
};

/* The distance from the slot of a frame to the next slot. */
static inline uint32_t ip_slot_span(uint32_t frame_size)
{
    return align_up(sizeof(struct ip_slot) + frame_size, CACHE_LINE);
}

/* The `handle` of REQUEST_IP. All but the first and the last need a connection with an endpoint. */
enum ip_action {
    /* endpoint. For an operator, on any connection. Reply: ip, of which only `account` is set. */
    IP_FIND_ACCOUNT,
    /*
     * After joining a tenant, makes the connection the endpoint's relay. Passes the memfd of a
     * struct ip_page, and the network namespace. Reply: ip, and the descriptors of enum ip_fd.
     */
    IP_OPEN,
    IP_DESCRIBE, /* For a relay. Reply: ip, as the current intent has it. */
    /*
     * For a relay. Closes the interface, or gives -EBUSY if a connection has entered the namespace
     * since the last such request or is still open.
     */
    IP_RELEASE,
    /* Reply: ip, and the endpoint's network namespace. Gives -ENOENT if there is no relay. */
    IP_LOOK_UP,
    IP_ENTER,  /* Like IP_LOOK_UP, for a client that is about to enter the namespace. */
    IP_DETACH, /* Tells the endpoint's relay to exit. */
    /* endpoint: a router. For an operator. Like IP_OPEN, for the router's uplink. */
    IP_OPEN_UPLINK,
};

enum ip_fd {
    IP_FD_ENGINE_PAGE,
    IP_FD_WAKE_ENGINE, /* An eventfd. */
    IP_FD_EVENTS,      /* A socket of struct event_message, whose types are enum ip_event. */
    IP_FD_COUNT,
};

enum ip_event {
    IP_EVENT_WAKE,
    IP_EVENT_DETACH,
};

/* How the tap device is configured. An uplink has only an MTU. */
struct ip_settings {
    struct subnet address;
    union ibv_gid router; /* Zero if the network has no router. */
    uint32_t mtu_bytes;
    uint32_t gso_segments; /* This many segments cross the tunnel in one system call. */
};

struct ip_description {
    struct ip_settings settings;
    char account[LIMIT_NAME_SIZE], tenant[LIMIT_NAME_SIZE]; /* Who pays for the traffic. */
};
