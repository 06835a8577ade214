/*
 * The injected faults `loss`, `duplicate` and `reorder`, as they act on packets. Only the engine's
 * thread calls these functions.
 */
#pragma once

#include "abi/transport.h"
#include "host/nic/timer.h"
#include "host/nic/udp.h"
#include "roce/packet.h"

struct port_tenant;
struct qp;

enum packet_action {
    PACKET_ACTION_PASS,
    PACKET_ACTION_DROP,
    PACKET_ACTION_DUPLICATE,
    PACKET_ACTION_DELAY,
};

/* A packet on its way to or from a QP. The packet's payload lies within `bytes`. */
struct packet_in_transit {
    struct qp *qp;
    /* Delivers or sends the packet. Returns false if the caller should try again later. */
    bool (*proceed)(const struct packet_in_transit *transit);
    struct address_vector av;
    struct packet packet;
    const uint8_t *bytes;
    uint32_t size;
};

/*
 * A tenant has at most one delayed packet. The packet is released after the next packet in the same
 * direction, or when the timer fires.
 */
struct delayed_packet {
    struct timer timer;
    struct packet_in_transit transit;
    uint8_t bytes[GRH_BYTES + PACKET_LARGEST_BYTES];
};

/*
 * Counts a packet against each tenant's faults, and returns the action. `other` may be NULL, or
 * equal to `tenant`.
 */
enum packet_action packet_fault_draw(struct port_tenant *tenant, struct port_tenant *other);

/* Applies the action. Returns what `proceed` returns. */
bool packet_fault_apply(const struct packet_in_transit *transit, enum packet_action action);

/* Drops the QP's delayed packet. Call it when the QP leaves the ready states. */
void packet_fault_forget(struct qp *qp);
