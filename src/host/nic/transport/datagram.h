/*
 * Sends and receives on UD. A datagram is first gathered whole behind its GRH, and only then
 * delivered to each receiver. So a receiver never holds part of a datagram, and senders cannot
 * interleave. Only the engine's thread calls these functions.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/*
 * Writes the GRH area that precedes a received payload, for a packet of `size` bytes from BTH to
 * ICRC.
 */
void datagram_write_header(uint8_t area[GRH_BYTES], const struct ip_fields *fields, uint32_t size);

/* Checks the requester's current request, whose route has been loaded, and writes the GRH area. */
enum ibv_wc_status datagram_prepare(struct qp *qp);

/* The `send` operation of UD. */
enum verdict datagram_send(struct qp *qp, struct qp *peer, uint32_t *size);

/*
 * Delivers a packet by responder_receive_datagram(). `bytes` holds the GRH area and then the
 * payload.
 */
enum verdict datagram_receive(struct qp *receiver, const struct packet *packet,
                              const uint8_t *bytes);
