/*
 * Packets on their way to the kernel. A turn builds its packets here back to back, and one system
 * call sends them all. Consecutive packets of one size and destination form a batch, which crosses
 * the network stack as one datagram (GSO). A payload is copied here first, because its ICRC must
 * cover exactly the bytes that are sent, whatever the tenant writes meanwhile.
 *
 * Only the engine's thread calls these functions. The outbox is empty between turns.
 */
#pragma once

#include "host/nic/debug/packet_hook.h"
#include "host/nic/link/udp.h"

#define OUTBOX_BYTES (192 * KIB)
/*
 * The work of filling the outbox: each byte counts three times, and the system calls about once
 * more. Unless another tenant needs low delay, a turn that sends may do this much. Much of a system
 * call's cost is fixed, so if slow calls shortened the turn, each byte would cost still more, until
 * every turn sent one packet.
 */
#define FULL_OUTBOX_WORK (4 * OUTBOX_BYTES)

struct link;

struct outbox {
    struct link *link;
    /* Of the tenant whose RoCE packets are in the outbox. NULL if the outbox holds whole frames. */
    const struct packet_hook *hook;
    const struct udp_socket *socket;
    uint32_t most_segments; /* The packets in one batch. 1 if the interface cannot do GSO. */
    uint32_t count, used;   /* The datagrams and the bytes in use. */
    /* The last SEND or WRITE packet on RC, or NULL. Only this packet asks for an ACK. */
    uint8_t *last_request;
    struct udp_datagram datagrams[UDP_MOST_DATAGRAMS];
    uint8_t bytes[OUTBOX_BYTES];
};

void outbox_init(struct outbox *outbox, struct link *link);

/* Returns where the next packet's payload goes. Nothing is added until outbox_add(). */
uint8_t *outbox_payload(struct outbox *outbox, uint32_t prefix_bytes, const struct packet *packet);

/*
 * Adds a packet whose payload is already in place, and flushes the outbox if it is then full. All
 * the packets between two flushes must have the same hook and socket.
 */
void outbox_add(struct outbox *outbox, const struct packet_hook *hook,
                const struct udp_socket *socket, const struct address_vector *av,
                const struct packet *packet);

/* Returns where the next frame goes. There is room for a RoCE packet of the largest size. */
static inline uint8_t *outbox_next_frame(struct outbox *outbox)
{
    return outbox->bytes + outbox->used;
}

/*
 * Like outbox_add(), for a whole frame with its VXLAN header, which gets a tag if it goes to a
 * daemon. Frames and RoCE packets must not be mixed between two flushes.
 */
void outbox_add_frame(struct outbox *outbox, const struct udp_socket *socket,
                      const struct address_vector *av, uint32_t size);

/* Sends everything. Packets that the kernel rejects are dropped and counted. */
void outbox_flush(struct outbox *outbox);
