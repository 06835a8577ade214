/*
 * Sending on UD. A datagram is gathered whole behind its header, and then offered to each receiver,
 * so no receiver is ever left with part of one.
 */
#pragma once

#include "abi/transport.h"
#include "host/nic/qp.h"
#include "roce/ip.h"

/* Answers REQUEST_FIND_PATH. Address handles are the library's own. */
int datagram_find_path(const struct command *command);

/* Writes what precedes a received payload, for a packet of `size` bytes from BTH to ICRC. */
void datagram_write_header(uint8_t area[GRH_BYTES], const struct ip_fields *fields, uint32_t size);

/* These two describe the requester's current request, whose payload has been gathered. */
struct ip_fields datagram_fields(const struct qp *qp);
struct packet datagram_describe_packet(const struct qp *qp);

/* Checks the requester's current request, whose route has been loaded, and writes its header. */
enum ibv_wc_status datagram_prepare(struct qp *qp);

/* As loopback_transfer(). */
enum verdict datagram_send(struct qp *qp, uint32_t *size);

/* As responder_take_datagram(). `bytes` are the GRH area and then the packet's payload. */
enum verdict datagram_take(struct qp *receiver, const struct packet *packet, const uint8_t *bytes);
