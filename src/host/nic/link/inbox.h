/*
 * Received packets that wait for their QP's turn. The socket is emptied at once and only headers
 * are parsed, so that the queue forms here, where it is served fairly, and not in the kernel.
 *
 * A packet stays in the receive buffer that it arrived in. When receive buffers run short, packets
 * are copied out, so that a tenant that is slow to take its packets cannot hold every buffer. Only
 * the engine's thread calls these functions.
 */
#pragma once

#include "base/list.h"
#include "roce/address_vector.h"
#include "roce/packet.h"

#define INBOX_BATCH 4 /* The datagrams that one system call receives. */
#define INBOX_RX_BUFFERS 48
#define INBOX_RX_PACKETS 8192

struct port_tenant;

/* Holds one UDP datagram, which with GRO may be many packets. */
struct rx_buffer {
    struct list link;
    uint32_t users; /* The packets in the buffer, plus one while the buffer is being filled. */
    uint8_t bytes[64 * KIB];
};

/* A packet that waits for its QP's turn. */
struct rx_packet {
    struct list link;
    struct port_tenant *tenant;
    struct rx_buffer *rx_buffer; /* NULL if the packet's bytes are in `copy`. */
    struct address_vector av;
    const uint8_t *bytes;
    uint32_t size;
    struct packet packet;
    bool is_started; /* The ICRC has been checked, and the QP has started to process the packet. */
    uint8_t copy[PACKET_MAX_BYTES];
};

/* Free buffers and packets are reused newest first, so memory is touched only as queues grow. */
struct inbox {
    struct list free_rx_buffers, free_rx_packets;
    uint32_t rx_buffers_in_use, rx_packets_in_use, rx_packets_ever_used;
    struct rx_buffer rx_buffers[INBOX_RX_BUFFERS];
    struct rx_packet rx_packets[INBOX_RX_PACKETS];
};

void inbox_init(struct inbox *inbox);

/* At least INBOX_BATCH buffers are always free. */
struct rx_buffer *inbox_take_rx_buffer(struct inbox *inbox);
void inbox_release_rx_buffer(struct inbox *inbox, struct rx_buffer *rx_buffer);

/* A packet whose headers have been parsed, and that has not been queued yet. */
struct parsed_packet {
    /* The buffer that holds the packet. If this is NULL, inbox_add() copies the packet. */
    struct rx_buffer *rx_buffer;
    const struct address_vector *av;
    const uint8_t *bytes;
    uint32_t size;
    struct packet packet;
};

/*
 * Takes a slot for the packet, which the caller then links into a list. Returns NULL if the tenant
 * already has as many packets waiting as there are free slots.
 */
struct rx_packet *inbox_add(struct inbox *inbox, struct port_tenant *tenant,
                            const struct parsed_packet *parsed);

/* Unlinks the packet and frees its slot. */
void inbox_discard(struct inbox *inbox, struct rx_packet *rx_packet);
