/*
 * Packets on their way to the kernel. A turn builds them here back to back, and one system call
 * sends them all, in runs that cross the network stack as one (GSO). A payload is copied here
 * first: its ICRC must cover the very bytes that are sent, whatever the tenant does meanwhile.
 */
#pragma once

#include "host/nic/debug/packet_hook.h"
#include "host/nic/link/udp.h"

#define OUTBOX_BYTES (192 * KIB)

struct link;

struct outbox {
    struct link *link;
    const struct packet_hook *hook;
    const struct udp_socket *socket;
    uint32_t most_segments;
    uint32_t count, used;  /* Datagrams, and bytes. */
    uint8_t *last_request; /* On RC. It alone asks for an acknowledgement. */
    struct udp_datagram datagrams[UDP_MOST_DATAGRAMS];
    uint8_t bytes[OUTBOX_BYTES];
};

void outbox_init(struct outbox *outbox, struct link *link);

/* Where the next packet's payload goes. Nothing is added until outbox_add(). */
uint8_t *outbox_payload(struct outbox *outbox, uint32_t prefix_bytes, const struct packet *packet);

/* Adds a packet, whose payload is in place. All that is sent together has one tenant and socket. */
void outbox_add(struct outbox *outbox, const struct packet_hook *hook,
                const struct udp_socket *socket, const struct address_vector *av,
                const struct packet *packet);

/* What the kernel refuses is lost, and counted. */
void outbox_flush(struct outbox *outbox);
