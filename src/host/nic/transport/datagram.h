/*
 * Sending on UD. A datagram is gathered whole behind its header, and then offered to each receiver,
 * so no receiver is ever left with part of one.
 */
#pragma once

#include "host/nic/verbs/qp.h"

/* Writes what precedes a received payload, for a packet of `size` bytes from BTH to ICRC. */
void datagram_write_header(uint8_t area[GRH_BYTES], const struct ip_fields *fields, uint32_t size);

/* Checks the requester's current request, whose route has been loaded, and writes its header. */
enum ibv_wc_status datagram_prepare(struct qp *qp);

/* As loopback_transfer(). */
enum verdict datagram_send(struct qp *qp, struct qp *peer, uint32_t *size);

/* As responder_take_datagram(). `bytes` are the GRH area and then the packet's payload. */
enum verdict datagram_receive(struct qp *receiver, const struct packet *packet,
                              const uint8_t *bytes);
